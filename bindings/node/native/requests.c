/* Runs a request in the store, or turns it into a command for Redis and reads the reply. */
#include <math.h>
#include <stdlib.h>

#include "native.h"

/* The key is a string for all limits, or an array with one for each. */
enum { LIMITS, KEY, PREFIX_OR_REPLY, SECRET };

#define SHORT_KEY_ROOM 256
#define LONGEST_CHARACTER 4
#define LAST_ASCII 0x7f

struct call {
    lg_request request;
    lg_check checks[LG_MAX_CHECKS];
    char short_key[SHORT_KEY_ROOM];
    char *copied_keys[LG_MAX_CHECKS];
    size_t copied_count;
    lg_decision decision;
    lg_decision each[LG_MAX_CHECKS];
};

static int64_t time_from_number(double number) {
    return number < 0x1p62 ? (int64_t)number : LG_NEVER;
}

static double number_from_time(int64_t time_us) {
    return time_us == LG_NEVER ? HUGE_VAL : (double)time_us;
}

static void write_numbers(struct decision_numbers *numbers, const lg_decision *decision) {
    *numbers = (struct decision_numbers){decision->allowed,
                                         (double)decision->capacity,
                                         (double)decision->remaining,
                                         number_from_time(decision->retry_after_us),
                                         (double)decision->reset_after_us,
                                         (double)decision->delay_us,
                                         (double)decision->held_us,
                                         (double)decision->refill_after_us,
                                         (double)decision->at_us,
                                         (double)decision->lease,
                                         (double)decision->index,
                                         decision->is_from_redis};
}

static void copy_key(napi_env env, struct call *call, napi_value key, lg_check *check) {
    /* If there is no copy, the library rejects the missing key. */
    check->key_size = 1;
    check->key = call->copied_keys[call->copied_count++] = copy_string(env, key, &check->key_size);
}

/* end_call() must follow. */
static void begin_call(napi_env env, const struct arguments *given, struct call *call) {
    const struct limits *limits = read_handle(env, given->values[LIMITS]);
    const struct numbers *numbers = given->numbers;
    unsigned flags = limits->styles & LG_HEADERS_IETF_10 ? LG_WANT_REFILL : 0;
    call->request = (lg_request){sizeof call->request,
                                 (lg_operation)numbers->operation,
                                 flags | (unsigned)numbers->flags,
                                 call->checks,
                                 limits->count,
                                 sizeof(lg_check),
                                 time_from_number(numbers->time),
                                 (uint64_t)numbers->lease};
    call->decision.size = sizeof call->decision;
    call->copied_count = 0;
    lg_check common = {.key = call->short_key};
    bool is_common = napi_get_value_string_utf8(env, given->values[KEY], call->short_key,
                                                SHORT_KEY_ROOM, &common.key_size) == napi_ok;
    if (is_common && common.key_size >= SHORT_KEY_ROOM - LONGEST_CHARACTER)
        copy_key(env, call, given->values[KEY], &common);
    for (uint32_t i = 0; i < limits->count; i++) {
        call->checks[i] =
            (lg_check){limits->items[i], common.key, common.key_size, (uint64_t)numbers->costs[i]};
        napi_value key = NULL;
        if (is_common)
            continue;
        napi_get_element(env, given->values[KEY], i, &key);
        copy_key(env, call, key, &call->checks[i]);
    }
}

static bool end_call(napi_env env, struct call *call, lg_status status) {
    for (size_t i = 0; i < call->copied_count; i++)
        free(call->copied_keys[i]);
    return status == LG_OK || throw_status(env, status);
}

static napi_value report(napi_env env, struct call *call, lg_status status,
                         struct numbers *numbers) {
    if (!end_call(env, call, status))
        return NULL;
    write_numbers(&numbers->decision, &call->decision);
    for (size_t i = 0; call->request.count > 1 && i < call->request.count; i++)
        write_numbers(&numbers->each[i], &call->each[i]);
    return NULL;
}

napi_value run_request(napi_env env, napi_callback_info info) {
    struct arguments given = read_arguments(env, info, KEY + 1);
    struct call call;
    begin_call(env, &given, &call);
    lg_status status = lg_run(&call.request, &call.decision, call.each, sizeof *call.each);
    return report(env, &call, status, given.numbers);
}

/*
 * A fast path for a take of 1 from a single limit, with a short key in ASCII, which Node gives out
 * much sooner as UTF-16 than as UTF-8. For any other key it does nothing, and returns undefined.
 */
napi_value take_one(napi_env env, napi_callback_info info) {
    struct arguments given = read_arguments(env, info, KEY + 1);
    const struct limits *limits = read_handle(env, given.values[LIMITS]);
    char16_t units[SHORT_KEY_ROOM];
    size_t size = SHORT_KEY_ROOM;
    napi_get_value_string_utf16(env, given.values[KEY], units, SHORT_KEY_ROOM, &size);
    if (size >= SHORT_KEY_ROOM - 1)
        return NULL;
    char key[SHORT_KEY_ROOM];
    char16_t all_bits = 0;
    for (size_t i = 0; i < size; i++) {
        key[i] = (char)units[i];
        all_bits |= units[i];
    }
    if (all_bits > LAST_ASCII)
        return NULL;
    lg_decision decision;
    decision.size = sizeof decision;
    lg_status status = lg_take(limits->items[0], key, size, 1, &decision);
    if (status != LG_OK)
        return throw_status(env, status);
    write_numbers(&given.numbers->decision, &decision);
    return given.values[LIMITS];
}

/* Returns the arguments that follow the script, and sets the request's lease. */
napi_value prepare_command(napi_env env, napi_callback_info info) {
    struct arguments given = read_arguments(env, info, SECRET + 1);
    char *prefix = copy_string(env, given.values[PREFIX_OR_REPLY], NULL);
    char *secret = copy_string(env, given.values[SECRET], NULL);
    struct call call;
    begin_call(env, &given, &call);
    lg_redis_config config = {sizeof config, prefix, secret};
    lg_redis_command command;
    lg_status status = lg_redis_prepare(&config, &call.request, &command);
    free(prefix);
    free(secret);
    napi_value list;
    if (!end_call(env, &call, status) || napi_create_array(env, &list) != napi_ok)
        return NULL;
    given.numbers->lease = (double)call.request.lease;
    for (uint32_t i = 2; i < command.count; i++) {
        napi_value bytes;
        if (napi_create_buffer_copy(env, command.sizes[i], command.arguments[i], NULL, &bytes) !=
                napi_ok ||
            napi_set_element(env, list, i - 2, bytes) != napi_ok)
            return NULL;
    }
    return list;
}

napi_value read_reply(napi_env env, napi_callback_info info) {
    struct arguments given = read_arguments(env, info, PREFIX_OR_REPLY + 1);
    void *reply;
    size_t size;
    if (napi_get_buffer_info(env, given.values[PREFIX_OR_REPLY], &reply, &size) != napi_ok)
        return throw_status(env, LG_ERROR_REPLY);
    struct call call;
    begin_call(env, &given, &call);
    lg_status status =
        lg_redis_read(&call.request, reply, size, &call.decision, call.each, sizeof *call.each);
    return report(env, &call, status, given.numbers);
}

/* The second argument says how many decisions are in `each`. */
napi_value write_headers(napi_env env, napi_callback_info info) {
    struct arguments given = read_arguments(env, info, 2);
    const struct limits *limits = read_handle(env, given.values[LIMITS]);
    uint32_t count = 0;
    napi_get_value_uint32(env, given.values[1], &count);
    const lg_limit *shown[LG_MAX_CHECKS];
    lg_decision each[LG_MAX_CHECKS];
    for (size_t i = 0; i < count && i < LG_MAX_CHECKS; i++) {
        const struct decision_numbers *numbers = &given.numbers->each[i];
        shown[i] = limits->items[(size_t)numbers->index % LG_MAX_CHECKS];
        each[i] = (lg_decision){.size = sizeof *each,
                                .allowed = numbers->allowed > 0,
                                .capacity = (uint64_t)numbers->capacity,
                                .remaining = (uint64_t)numbers->remaining,
                                .retry_after_us = time_from_number(numbers->retry_after),
                                .reset_after_us = time_from_number(numbers->reset_after),
                                .refill_after_us = time_from_number(numbers->refill_after),
                                .at_us = time_from_number(numbers->at),
                                .is_from_redis = numbers->is_from_redis > 0};
    }
    char text[LG_HEADERS_ROOM(LG_MAX_CHECKS)];
    lg_status status =
        lg_headers(shown, each, count, sizeof *each, limits->styles, text, sizeof text);
    return status == LG_OK ? make_string(env, text) : throw_status(env, status);
}
