/* Stores, limits and lists of proxies. Each is a capsule, which frees it. */
#include "native.h"

#define STORE_CAPSULE "store"
#define PROXIES_CAPSULE "proxies"

/* After an exception it returns -1, which the library rejects. */
static int64_t call_clock(void *clock) {
    PyObject *time = PyObject_CallNoArgs(clock);
    int64_t time_us = time ? PyLong_AsLongLong(time) : -1;
    Py_XDECREF(time);
    return time_us;
}

static void free_store(PyObject *capsule) {
    lg_store_free(PyCapsule_GetPointer(capsule, STORE_CAPSULE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *open_store(PyObject *module, PyObject *arguments) {
    PyObject *path_object;
    Py_ssize_t size;
    PyObject *clock;
    char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "OnO", &path_object, &size, &clock) ||
        (path_object != Py_None && PyBytes_AsStringAndSize(path_object, &path, NULL) < 0))
        return NULL;
    lg_store_config config = {sizeof config, (size_t)size, clock == Py_None ? NULL : call_clock,
                              NULL, clock};
    lg_store *store;
    /* Creating a file waits for the disk. */
    PyThreadState *thread = PyEval_SaveThread();
    lg_status status = path ? lg_store_open(path, &config, &store) : lg_store_new(&config, &store);
    PyEval_RestoreThread(thread);
    if (status == LG_ERROR_FILE)
        return PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    if (status != LG_OK)
        return raise_status(status);
    PyObject *capsule = PyCapsule_New(store, STORE_CAPSULE, free_store);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(clock));
    else
        lg_store_free(store);
    return capsule;
}

PyObject *store_statistics(PyObject *module, PyObject *capsule) {
    lg_statistics found = LG_STATISTICS_INIT;
    lg_status status = lg_store_statistics(PyCapsule_GetPointer(capsule, STORE_CAPSULE), &found);
    return status != LG_OK ? raise_status(status)
                           : Py_BuildValue("{sKsKsKsKsK}", "keys", found.keys, "used_bytes",
                                           found.used_bytes, "max_bytes", found.max_bytes,
                                           "evictions", found.evictions, "repairs", found.repairs);
}

PyObject *parse_limit(PyObject *module, PyObject *arguments) {
    const char *text;
    int has_burst;
    if (!PyArg_ParseTuple(arguments, "sp", &text, &has_burst))
        return NULL;
    lg_limit_config config = {sizeof config, .burst = (uint64_t)has_burst};
    lg_status status = lg_limit_parse(text, &config);
    if (status == LG_OK && config.count > LG_MAX_AMOUNT)
        status = LG_ERROR_AMOUNT;
    return status != LG_OK ? raise_status(status)
                           : Py_BuildValue("iKL", config.algorithm, config.count, config.period_us);
}

static void free_limits(PyObject *capsule) {
    struct limits *limits = PyCapsule_GetPointer(capsule, LIMITS_CAPSULE);
    for (size_t i = 0; i < limits->count; i++)
        lg_limit_free(limits->items[i]);
    Py_DECREF(limits->store);
    Py_DECREF(limits->configs);
    PyMem_Free(limits);
}

static bool add_limit(struct limits *limits, PyObject *fields) {
    lg_limit_config config = LG_LIMIT_CONFIG_INIT;
    int algorithm;
    int source;
    long long count;
    long long period_us;
    long long burst;
    if (!PyArg_ParseTuple(fields, "siLLLi", &config.name, &algorithm, &count, &period_us, &burst,
                          &source))
        return false;
    config.algorithm = (lg_algorithm)algorithm;
    config.count = (uint64_t)count;
    config.period_us = period_us;
    config.burst = (uint64_t)burst;
    config.source = (lg_source)source;
    lg_status status = lg_limit_new(PyCapsule_GetPointer(limits->store, STORE_CAPSULE), &config,
                                    &limits->items[limits->count]);
    limits->count += status == LG_OK;
    return status == LG_OK || raise_status(status);
}

PyObject *make_limits(PyObject *module, PyObject *arguments) {
    PyObject *store;
    PyObject *configs;
    unsigned styles;
    if (!PyArg_ParseTuple(arguments, "OO!I", &store, &PyTuple_Type, &configs, &styles))
        return NULL;
    Py_ssize_t count = PyTuple_Size(configs);
    if (count < 1 || count > LG_MAX_CHECKS)
        return PyErr_Format(PyExc_ValueError, "a limiter has 1 to %d limits", LG_MAX_CHECKS);
    struct limits *limits = PyMem_Malloc(sizeof *limits + (size_t)count * sizeof(lg_limit *));
    PyObject *capsule = limits ? PyCapsule_New(limits, LIMITS_CAPSULE, free_limits) : NULL;
    if (!capsule) {
        PyMem_Free(limits);
        return PyErr_NoMemory();
    }
    *limits = (struct limits){Py_NewRef(store), Py_NewRef(configs), styles, 0};
    for (Py_ssize_t i = 0; capsule && i < count; i++)
        if (!add_limit(limits, PyTuple_GetItem(configs, i)))
            Py_CLEAR(capsule);
    return capsule;
}

static void free_proxies(PyObject *capsule) {
    lg_proxies_free(PyCapsule_GetPointer(capsule, PROXIES_CAPSULE));
}

PyObject *make_proxies(PyObject *module, PyObject *arguments) {
    lg_proxies_config config = LG_PROXIES_CONFIG_INIT;
    Py_ssize_t ipv6_prefix;
    if (!PyArg_ParseTuple(arguments, "ssn", &config.trusted, &config.header, &ipv6_prefix))
        return NULL;
    config.ipv6_prefix = (size_t)ipv6_prefix;
    lg_proxies *proxies;
    lg_status status = lg_proxies_new(&config, &proxies);
    if (status != LG_OK)
        return raise_status(status);
    PyObject *capsule = PyCapsule_New(proxies, PROXIES_CAPSULE, free_proxies);
    if (!capsule)
        lg_proxies_free(proxies);
    return capsule;
}

PyObject *client_address(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    const char *peer;
    const char *forwarded;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "Oss#", &capsule, &peer, &forwarded, &size))
        return NULL;
    char address[LG_ADDRESS_ROOM];
    lg_status status = lg_client_address(PyCapsule_GetPointer(capsule, PROXIES_CAPSULE), peer,
                                         forwarded, (size_t)size, address);
    return status == LG_OK ? PyUnicode_FromString(address) : raise_status(status);
}
