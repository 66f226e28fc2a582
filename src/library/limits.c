/* The public calls that parse, make and free a limit. */
#include <stdlib.h>

#include "library/handles.h"
#include "text/quantity.h"

lg_status lg_limit_parse(const char *text, lg_limit_config *config) {
    if (!text || !config)
        return LG_ERROR_ARGUMENT;
    if (!struct_size_is_valid(config->size, FIRST_LIMIT_CONFIG_SIZE))
        return LG_ERROR_SIZE;
    struct span rest = span_trim(span_of(text));
    uint64_t count;
    int64_t period_us;
    if (ends_in_capital_m(rest) || !scan_count(&rest, &count) ||
        !parse_duration(rest, false, &period_us))
        return LG_ERROR_TEXT;
    config->count = count;
    config->period_us = period_us;
    config->algorithm = config->burst                  ? LG_TOKEN_BUCKET
                        : count <= LARGEST_DEFAULT_LOG ? LG_SLIDING_LOG
                                                       : LG_SLIDING_COUNTER;
    return LG_OK;
}

static lg_status read_rate(const lg_limit_config *config, struct rate *rate) {
    if ((unsigned)config->algorithm > LG_SLIDING_COUNTER && config->algorithm != LG_IN_FLIGHT)
        return LG_ERROR_ALGORITHM;
    *rate = (struct rate){.algorithm = (enum algorithm)config->algorithm,
                          .count = config->count,
                          .capacity = config->burst ? config->burst : config->count,
                          .period_us = config->period_us};
    if (config->burst ? !algorithm_is_bucket(rate->algorithm)
                      : config->algorithm == LG_LEAKY_BUCKET && config->count > 0)
        return LG_ERROR_BURST;
    return lg_rate_validate(rate);
}

/* These are the bytes that a policy's rule hashes, so that both have the same keys in Redis. */
static lg_status compute_scope(const lg_limit_config *config, lg_limit *limit) {
    static const char *const LABELS[] = {
        [LG_SOURCE_GIVEN] = "given", [LG_SOURCE_IP] = "ip", [LG_SOURCE_CUSTOMER] = "customer"};
    const char *label = LABELS[config->source];
    size_t size = strlen(config->name) + 1 + strlen(label);
    char *text = malloc(size + 1);
    if (!text)
        return LG_ERROR_MEMORY;
    stpcpy(stpcpy(text, config->name) + 1, label);
    limit->scope = lg_scope(text, size, limit->rate.algorithm,
                            limit_has_slots(limit) ? 0 : limit->rate.period_us);
    free(text);
    return LG_OK;
}

/* It goes between quotes in a header, so other characters than printable ASCII are replaced. */
static void copy_header_name(char *copy, const char *name) {
    for (size_t i = 0; i < LONGEST_NAME_IN_HEADERS && name[i]; i++)
        copy[i] = (char)(name[i] < ' ' || name[i] > '~' || strchr("\"\\", name[i]) ? '_' : name[i]);
}

lg_status lg_limit_new(lg_store *store, const lg_limit_config *config, lg_limit **result) {
    if (result)
        *result = NULL;
    if (!store || !config || !result)
        return LG_ERROR_ARGUMENT;
    lg_limit_config own;
    lg_status status =
        lg_struct_read(&own, sizeof own, FIRST_LIMIT_CONFIG_SIZE, config, config->size);
    if (status != LG_OK)
        return status;
    if (!own.name)
        return LG_ERROR_ARGUMENT;
    if (own.source > LG_SOURCE_CUSTOMER)
        return LG_ERROR_SOURCE;
    struct rate rate;
    status = read_rate(&own, &rate);
    if (status != LG_OK)
        return status;
    lg_limit *limit = malloc(sizeof *limit);
    if (!limit)
        return LG_ERROR_MEMORY;
    *limit = (lg_limit){.store = store, .rate = rate, .has_addresses = own.source == LG_SOURCE_IP};
    copy_header_name(limit->header_name, own.name);
    status = compute_scope(&own, limit);
    if (status == LG_OK)
        *result = limit;
    else
        free(limit);
    return status;
}

void lg_limit_free(lg_limit *limit) {
    free(limit);
}
