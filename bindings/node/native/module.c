/* The addon's exports and errors. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "native.h"

napi_value throw_status(napi_env env, lg_status status) {
    char text[256];
    snprintf(text, sizeof text, "%s: %s", lg_strerror(status), strerror(errno));
    if ((status >= LG_ERROR_FILE && status <= LG_ERROR_BUSY) || status == LG_ERROR_MEMORY ||
        status == LG_ERROR_RANDOM || status == LG_ERROR_REPLY)
        napi_throw_error(env, "ERR_LIFEGUARD_STORE",
                         status == LG_ERROR_FILE ? text : lg_strerror(status));
    else
        napi_throw_range_error(env, NULL, lg_strerror(status));
    return NULL;
}

char *copy_string(napi_env env, napi_value value, size_t *size) {
    size_t length;
    char *text = napi_get_value_string_utf8(env, value, NULL, 0, &length) == napi_ok
                     ? malloc(length + 1)
                     : NULL;
    if (text)
        napi_get_value_string_utf8(env, value, text, length + 1, size);
    return text;
}

napi_value make_string(napi_env env, const char *text) {
    napi_value value = NULL;
    napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value);
    return value;
}

NAPI_MODULE_INIT() {
    static const struct {
        const char *name;
        addon_function *function;
    } FUNCTIONS[] = {
        {"openStore", open_store},
        {"storeStatistics", store_statistics},
        {"parseLimit", parse_limit},
        {"makeLimits", make_limits},
        {"addLimit", add_limit},
        {"makeProxies", make_proxies},
        {"clientAddress", client_address},
        {"run", run_request},
        {"takeOne", take_one},
        {"prepareCommand", prepare_command},
        {"readReply", read_reply},
        {"headers", write_headers},
    };
    void *numbers;
    napi_value buffer;
    napi_ref kept; /* so that the buffer lasts as long as the functions that point into it */
    if (napi_create_arraybuffer(env, sizeof(struct numbers), &numbers, &buffer) != napi_ok ||
        napi_create_reference(env, buffer, 1, &kept) != napi_ok)
        return NULL;
    napi_set_named_property(env, exports, "buffer", buffer);
    napi_set_named_property(env, exports, "script", make_string(env, lg_redis_script()));
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++) {
        napi_value function;
        if (napi_create_function(env, FUNCTIONS[i].name, NAPI_AUTO_LENGTH, FUNCTIONS[i].function,
                                 numbers, &function) == napi_ok)
            napi_set_named_property(env, exports, FUNCTIONS[i].name, function);
    }
    return exports;
}
