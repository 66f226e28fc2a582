/* The extension's shared declarations. lifeguard_limiter/_native.pyi describes its functions. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030a0000
#include <Python.h>
#include <lifeguard.h>

/* The limits of one Limiter. Python holds it in a capsule. */
struct limits {
    PyObject *store;   /* the store's capsule, which must outlive the limits */
    PyObject *configs; /* a tuple for each limit, which starts with its name */
    unsigned styles;
    size_t count;
    lg_limit *items[];
};

#define LIMITS_CAPSULE "limits"

/* What decided a call that Redis did not answer. */
enum fallback { NO_FALLBACK, FALLBACK_LOCAL, FALLBACK_OPEN, FALLBACK_CLOSED };

/* In module.c. Raises the usual exception for the status, and returns NULL. */
PyObject *raise_status(lg_status status);

/* In handles.c. */
PyObject *open_store(PyObject *module, PyObject *arguments);
PyObject *store_statistics(PyObject *module, PyObject *capsule);
PyObject *parse_limit(PyObject *module, PyObject *arguments);
PyObject *make_limits(PyObject *module, PyObject *arguments);
PyObject *make_proxies(PyObject *module, PyObject *arguments);
PyObject *client_address(PyObject *module, PyObject *arguments);

/* In requests.c. */
PyObject *run_request(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *fall_back(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *prepare_command(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *read_reply(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* In decision.c. `each` has one decision for each limit, or is NULL. */
PyObject *make_decision_type(void);
PyObject *new_decision(PyObject *limits, const lg_decision *decision, const lg_decision *each,
                       enum fallback fallback);
