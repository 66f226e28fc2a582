/*
 * The addon's shared declarations. Only lib/ calls its functions, and has checked the arguments'
 * types. A Node-API call for each number would take longer than the decision, so the numbers of a
 * request and its decisions go through one Float64Array. lib/native.js has a copy of its layout.
 */
#pragma once

#define NAPI_VERSION 8
#include <lifeguard.h>
#include <node_api.h>

/* Times are in microseconds, and LG_NEVER is infinity. */
struct decision_numbers {
    double allowed, capacity, remaining, retry_after, reset_after, delay, held, refill_after;
    double at, lease, index, is_from_redis;
};

/* Each thread that loads the addon has its own. */
struct numbers {
    double operation, flags, time, lease;
    double now; /* for a store that has the application's clock */
    double costs[LG_MAX_CHECKS];
    struct decision_numbers decision, each[LG_MAX_CHECKS];
};

/* The limits of one Limiter, which also keeps their store from being collected. */
struct limits {
    unsigned styles;
    size_t count;
    lg_limit *items[LG_MAX_CHECKS];
};

#define MOST_ARGUMENTS 8

struct arguments {
    napi_value values[MOST_ARGUMENTS];
    struct numbers *numbers;
};

static inline struct arguments read_arguments(napi_env env, napi_callback_info info, size_t count) {
    struct arguments arguments;
    napi_get_cb_info(env, info, &count, arguments.values, NULL, (void **)&arguments.numbers);
    return arguments;
}

static inline void *read_handle(napi_env env, napi_value value) {
    void *handle = NULL;
    napi_get_value_external(env, value, &handle);
    return handle;
}

/* In module.c. Throws the usual error for the status, and returns NULL. */
napi_value throw_status(napi_env env, lg_status status);
/* Returns a copy to free, or NULL if the value is not a string. `size` may be NULL. */
char *copy_string(napi_env env, napi_value value, size_t *size);
napi_value make_string(napi_env env, const char *text);

typedef napi_value addon_function(napi_env env, napi_callback_info info);

/* In handles.c. */
addon_function open_store, store_statistics, parse_limit, make_limits, add_limit, make_proxies,
    client_address;

/* In requests.c. */
addon_function run_request, take_one, prepare_command, read_reply, write_headers;
