/* Stores, limits and lists of proxies. Each is an external value, and is freed with it. */
#include <stdlib.h>

#include "native.h"

static int64_t read_integer(napi_env env, napi_value value) {
    int64_t number = -1;
    napi_get_value_int64(env, value, &number);
    return number;
}

static napi_value make_handle(napi_env env, lg_status status, void *data, napi_finalize free_data) {
    napi_value handle = NULL;
    if (status != LG_OK)
        return throw_status(env, status);
    if (napi_create_external(env, data, free_data, NULL, &handle) != napi_ok)
        free_data(env, data, NULL);
    return handle;
}

static napi_value make_numbers(napi_env env, const uint64_t *numbers, uint32_t count) {
    napi_value list = NULL;
    napi_create_array(env, &list);
    for (uint32_t i = 0; i < count; i++) {
        napi_value number;
        if (napi_create_double(env, (double)numbers[i], &number) == napi_ok)
            napi_set_element(env, list, i, number);
    }
    return list;
}

static int64_t given_time(void *numbers) {
    double now = ((const struct numbers *)numbers)->now;
    return now >= 0 && now < 0x1p53 ? (int64_t)now : -1;
}

static void free_store(napi_env env, void *store, void *unused) {
    lg_store_free(store);
}

napi_value open_store(napi_env env, napi_callback_info info) {
    enum { PATH, SIZE, HAS_CLOCK, COUNT };
    struct arguments given = read_arguments(env, info, COUNT);
    char *path = copy_string(env, given.values[PATH], NULL);
    lg_store_config config = {sizeof config, (size_t)read_integer(env, given.values[SIZE]),
                              read_integer(env, given.values[HAS_CLOCK]) ? given_time : NULL, NULL,
                              given.numbers};
    lg_store *store;
    lg_status status = path ? lg_store_open(path, &config, &store) : lg_store_new(&config, &store);
    napi_value handle = make_handle(env, status, store, free_store);
    free(path);
    return handle;
}

napi_value store_statistics(napi_env env, napi_callback_info info) {
    lg_statistics found = LG_STATISTICS_INIT;
    lg_status status =
        lg_store_statistics(read_handle(env, read_arguments(env, info, 1).values[0]), &found);
    uint64_t numbers[] = {found.keys, found.used_bytes, found.max_bytes, found.evictions,
                          found.repairs};
    return status == LG_OK ? make_numbers(env, numbers, 5) : throw_status(env, status);
}

napi_value parse_limit(napi_env env, napi_callback_info info) {
    enum { TEXT, BURST, COUNT };
    struct arguments given = read_arguments(env, info, COUNT);
    char *text = copy_string(env, given.values[TEXT], NULL);
    lg_limit_config config = {sizeof config,
                              .burst = (uint64_t)read_integer(env, given.values[BURST])};
    lg_status status = lg_limit_parse(text, &config);
    free(text);
    uint64_t numbers[] = {config.algorithm, config.count, (uint64_t)config.period_us};
    return status == LG_OK ? make_numbers(env, numbers, 3) : throw_status(env, status);
}

static void free_limits(napi_env env, void *data, void *unused) {
    struct limits *limits = data;
    for (size_t i = 0; i < limits->count; i++)
        lg_limit_free(limits->items[i]);
    free(limits);
}

napi_value make_limits(napi_env env, napi_callback_info info) {
    struct limits *limits = calloc(1, sizeof *limits);
    if (limits)
        limits->styles = (unsigned)read_integer(env, read_arguments(env, info, 1).values[0]);
    return make_handle(env, limits ? LG_OK : LG_ERROR_MEMORY, limits, free_limits);
}

napi_value add_limit(napi_env env, napi_callback_info info) {
    enum { LIMITS, STORE, NAME, ALGORITHM, AMOUNT, PERIOD, BURST, SOURCE, COUNT };
    struct arguments given = read_arguments(env, info, COUNT);
    struct limits *limits = read_handle(env, given.values[LIMITS]);
    if (limits->count == LG_MAX_CHECKS)
        return throw_status(env, LG_ERROR_CHECKS);
    char *name = copy_string(env, given.values[NAME], NULL);
    lg_limit_config config = {sizeof config,
                              name,
                              (lg_algorithm)read_integer(env, given.values[ALGORITHM]),
                              (uint64_t)read_integer(env, given.values[AMOUNT]),
                              read_integer(env, given.values[PERIOD]),
                              (uint64_t)read_integer(env, given.values[BURST]),
                              (lg_source)read_integer(env, given.values[SOURCE])};
    lg_status status =
        lg_limit_new(read_handle(env, given.values[STORE]), &config, &limits->items[limits->count]);
    free(name);
    limits->count += status == LG_OK;
    return status == LG_OK ? NULL : throw_status(env, status);
}

static void free_proxies(napi_env env, void *proxies, void *unused) {
    lg_proxies_free(proxies);
}

napi_value make_proxies(napi_env env, napi_callback_info info) {
    enum { TRUSTED, HEADER, IPV6_PREFIX, COUNT };
    struct arguments given = read_arguments(env, info, COUNT);
    char *trusted = copy_string(env, given.values[TRUSTED], NULL);
    char *header = copy_string(env, given.values[HEADER], NULL);
    lg_proxies_config config = {sizeof config, trusted, header,
                                (size_t)read_integer(env, given.values[IPV6_PREFIX])};
    lg_proxies *proxies;
    lg_status status = lg_proxies_new(&config, &proxies);
    free(trusted);
    free(header);
    return make_handle(env, status, proxies, free_proxies);
}

napi_value client_address(napi_env env, napi_callback_info info) {
    enum { PROXIES, PEER, FORWARDED, COUNT };
    struct arguments given = read_arguments(env, info, COUNT);
    size_t size = 0;
    char *peer = copy_string(env, given.values[PEER], NULL);
    char *forwarded = copy_string(env, given.values[FORWARDED], &size);
    char address[LG_ADDRESS_ROOM];
    lg_status status = peer ? lg_client_address(read_handle(env, given.values[PROXIES]), peer,
                                                forwarded, size, address)
                            : LG_ERROR_MEMORY;
    free(peer);
    free(forwarded);
    return status == LG_OK ? make_string(env, address) : throw_status(env, status);
}
