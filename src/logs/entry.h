/*
 * One parsed line of a log. It is either an HTTP request, or a call: a check that names its rule
 * and key itself, as the decision log records for the JSON API.
 */
#pragma once

#include "core/check.h"
#include "policy/request/request.h"

enum log_format {
    FORMAT_COMMON,
    FORMAT_HAPROXY,
    FORMAT_ENVOY,
    FORMAT_ALB,
    /* The fields of the rest have names. */
    FORMAT_W3C,
    FORMAT_LOGFMT,
    FORMAT_PROXY_MANAGER,
    FORMAT_GIVEN,
    FORMAT_JSON,
    LOG_FORMATS
};

/* The indexes of an entry's `texts`. If the line lacks one, that span's `data` is NULL. */
enum log_text {
    LOG_CLIENT,
    LOG_METHOD,
    LOG_TARGET,
    LOG_HOST,
    LOG_USER, /* of Basic authentication */
    LOG_CUSTOMER,
    LOG_PLAN,
    LOG_RULE,
    LOG_TEXTS
};

struct log_entry {
    size_t size; /* of the allocation, if it comes from entry_copy() */
    int64_t time_us;
    enum log_format format;
    int status; /* 0 if unknown */
    struct span texts[LOG_TEXTS];
    struct address peer;    /* LOG_CLIENT, unless that is empty or a name */
    struct headers headers; /* for a call, the values hold the parts of its key instead */
    enum operation operation;
    uint64_t cost;
    bool has_peer_name;
    bool is_with_next; /* this call and the next one pass or fail together */
    bool has_digests;  /* from the decision log, which replaces secret values with digests */
};

static inline bool entry_is_call(const struct log_entry *entry) {
    return entry->texts[LOG_RULE].data;
}

/* The memory of used entries, which is faster to get than the allocator's. It starts zeroed. */
struct spare_entries {
    size_t count;
    struct log_entry *items[1024];
};

/*
 * Returns a deep copy in one allocation, which the caller frees with g_free(). The copy's texts end
 * in NUL, and its client is in lower case.
 */
struct log_entry *entry_copy(const struct log_entry *entry, struct spare_entries *spares);
/* Like g_free(), but may keep the memory in `spares`. */
void entry_recycle(struct spare_entries *spares, struct log_entry *entry);
void spare_entries_clear(struct spare_entries *spares);

/* `entry` must come from entry_copy(). The request then points into it, and to `logged`. */
void entry_describe(const struct log_entry *entry, struct request *request, struct logged *logged);
