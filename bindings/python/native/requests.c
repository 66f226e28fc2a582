/*
 * Runs a request in the store, or turns it into a command for Redis and reads the reply. These
 * calls keep the GIL, because they are far quicker than getting it back from another thread.
 */
#include "native.h"

/* Those from FLAGS on may be left out, and are then 0. */
enum { LIMITS, OPERATION, KEY, COST, FLAGS, TIME, LEASE, REQUEST_ARGUMENTS };

struct call {
    lg_request request;
    lg_check checks[LG_MAX_CHECKS];
    PyObject *keys[LG_MAX_CHECKS]; /* a reference for each check */
    lg_decision decision;
    lg_decision each[LG_MAX_CHECKS];
};

static bool is_integer(PyObject *object) {
    return PyLong_Check(object) && !PyBool_Check(object);
}

static void *raise_type_error(const char *expected, PyObject *given) {
    return PyErr_Format(PyExc_TypeError, "%s, not %R", expected, (PyObject *)Py_TYPE(given));
}

/* Returns a new reference to the object that has the key's bytes, or NULL. */
static PyObject *read_key(PyObject *given, lg_check *check) {
    bool is_text = PyUnicode_CheckExact(given) || PyUnicode_Check(given);
    if (!is_text && !PyBytes_Check(given) && !is_integer(given))
        return raise_type_error("a key must be a str, bytes or an int", given);
    PyObject *key = is_text || PyBytes_Check(given) ? Py_NewRef(given) : PyNumber_ToBase(given, 10);
    Py_ssize_t size = 0;
    check->key = NULL;
    if (key && (is_text || key != given))
        check->key = PyUnicode_AsUTF8AndSize(key, &size);
    else if (key)
        PyBytes_AsStringAndSize(key, (char **)&check->key, &size);
    check->key_size = (size_t)size;
    if (!check->key)
        Py_CLEAR(key);
    return key;
}

/* A cost that is negative or too large becomes one that the library rejects. */
static bool read_cost(PyObject *given, lg_check *check) {
    if (!PyLong_CheckExact(given) && !is_integer(given))
        return raise_type_error("a cost must be an int", given);
    int overflow;
    check->cost = (uint64_t)PyLong_AsLongLongAndOverflow(given, &overflow);
    return true;
}

/* A key or a cost is either one for all limits, or a list with one for each. */
static PyObject *item_for(PyObject *given, size_t index, size_t count) {
    if (PyUnicode_CheckExact(given) || PyLong_CheckExact(given) || !PyList_Check(given))
        return given;
    if (PyList_Size(given) == (Py_ssize_t)count)
        return PyList_GetItem(given, (Py_ssize_t)index);
    return PyErr_Format(PyExc_ValueError, "a list of keys or costs needs %zu, one for each limit",
                        count);
}

/* Whatever it returns, end_call() must follow. */
static bool begin_call(struct call *call, PyObject *const *arguments, Py_ssize_t count) {
    lg_request *request = &call->request;
    *request =
        (lg_request){sizeof *request, .checks = call->checks, .check_stride = sizeof(lg_check)};
    call->decision.size = sizeof call->decision;
    if (count <= COST || count > REQUEST_ARGUMENTS)
        return PyErr_Format(PyExc_TypeError, "wrong number of arguments");
    const struct limits *limits = PyCapsule_GetPointer(arguments[LIMITS], LIMITS_CAPSULE);
    request->operation = (lg_operation)PyLong_AsLong(arguments[OPERATION]);
    request->flags = count > FLAGS ? (unsigned)PyLong_AsLong(arguments[FLAGS]) : 0;
    request->time_us = count > TIME ? PyLong_AsLongLong(arguments[TIME]) : 0;
    request->lease = count > LEASE ? (uint64_t)PyLong_AsLongLong(arguments[LEASE]) : 0;
    if (!limits || PyErr_Occurred())
        return false;
    request->flags |= limits->styles & LG_HEADERS_IETF_10 ? LG_WANT_REFILL : 0;
    for (size_t i = 0; i < limits->count; i++, request->count++) {
        lg_check *check = &call->checks[i];
        check->limit = limits->items[i];
        PyObject *cost = item_for(arguments[COST], i, limits->count);
        PyObject *key =
            cost && read_cost(cost, check) ? item_for(arguments[KEY], i, limits->count) : NULL;
        call->keys[i] = key ? read_key(key, check) : NULL;
        if (!call->keys[i])
            return false;
    }
    return true;
}

static PyObject *end_call(struct call *call, PyObject *result) {
    for (size_t i = 0; i < call->request.count; i++)
        Py_DECREF(call->keys[i]);
    return result;
}

static lg_decision *each_of(struct call *call) {
    return call->request.count > 1 ? call->each : NULL;
}

static PyObject *run_locally(PyObject *const *arguments, Py_ssize_t count, enum fallback fallback) {
    struct call call;
    if (!begin_call(&call, arguments, count))
        return end_call(&call, NULL);
    const lg_check *first = call.checks;
    bool is_plain_take = call.request.operation == LG_TAKE && call.request.count == 1 &&
                         !call.request.flags && !call.request.lease;
    lg_status status =
        is_plain_take
            ? lg_take(first->limit, first->key, first->key_size, first->cost, &call.decision)
            : lg_run(&call.request, &call.decision, each_of(&call), sizeof(lg_decision));
    return end_call(&call, status == LG_OK ? new_decision(arguments[LIMITS], &call.decision,
                                                          each_of(&call), fallback)
                                           : raise_status(status));
}

PyObject *run_request(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    return run_locally(arguments, count, NO_FALLBACK);
}

PyObject *fall_back(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    long fallback = count > 1 ? PyLong_AsLong(arguments[0]) : -1;
    if (fallback < FALLBACK_LOCAL || fallback > FALLBACK_CLOSED)
        return raise_status(LG_ERROR_ARGUMENT);
    if (fallback == FALLBACK_LOCAL)
        return run_locally(arguments + 1, count - 1, FALLBACK_LOCAL);
    lg_decision decision = {sizeof decision, .allowed = fallback == FALLBACK_OPEN,
                            .retry_after_us = fallback == FALLBACK_OPEN ? 0 : LG_SECOND};
    return new_decision(arguments[1 + LIMITS], &decision, NULL, (enum fallback)fallback);
}

/* Leaves out the first two, "EVAL" and the script. */
static PyObject *list_arguments(const lg_redis_command *command) {
    PyObject *list = PyList_New((Py_ssize_t)command->count - 2);
    for (size_t i = 2; list && i < command->count; i++) {
        PyObject *bytes =
            PyBytes_FromStringAndSize(command->arguments[i], (Py_ssize_t)command->sizes[i]);
        if (!bytes || PyList_SetItem(list, (Py_ssize_t)i - 2, bytes) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *prepare_command(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    lg_redis_config config = LG_REDIS_CONFIG_INIT;
    if (count < 1 || !PyArg_ParseTuple(arguments[0], "sz", &config.prefix, &config.secret))
        return raise_status(LG_ERROR_ARGUMENT);
    struct call call;
    if (!begin_call(&call, arguments + 1, count - 1))
        return end_call(&call, NULL);
    lg_redis_command command;
    lg_status status = lg_redis_prepare(&config, &call.request, &command);
    return end_call(&call, status == LG_OK
                               ? Py_BuildValue("NK", list_arguments(&command), call.request.lease)
                               : raise_status(status));
}

PyObject *read_reply(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    char *reply;
    Py_ssize_t size;
    if (count < 1 || !PyBytes_Check(arguments[0]) ||
        PyBytes_AsStringAndSize(arguments[0], &reply, &size) < 0)
        return raise_status(LG_ERROR_REPLY);
    struct call call;
    if (!begin_call(&call, arguments + 1, count - 1))
        return end_call(&call, NULL);
    lg_status status = lg_redis_read(&call.request, reply, (size_t)size, &call.decision,
                                     each_of(&call), sizeof(lg_decision));
    return end_call(&call, status == LG_OK ? new_decision(arguments[1 + LIMITS], &call.decision,
                                                          each_of(&call), NO_FALLBACK)
                                           : raise_status(status));
}
