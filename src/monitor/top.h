/*
 * Tracks the clients that were refused most in the last five minutes, in bounded memory that all
 * threads share. While there are few clients the counts are exact. With more, they are lower
 * bounds.
 */
#pragma once

#include <glib.h>

#include "core/check.h"
#include "text/span.h"

#define TOP_MINUTES 5

enum result {
    RESULT_ALLOWED,
    RESULT_REFUSED,
    RESULT_SHADOW_REFUSED,
    RULE_RESULTS,
    RESULT_NONE = RULE_RESULTS
};

struct top;

struct top_client {
    uint64_t rule; /* the `serial` of the rule's struct rule_stats */
    struct scope scope;
    struct rate rate; /* as last seen */
    uint64_t counts[RULE_RESULTS];
    uint64_t cost, used; /* these three are for the rankings */
    int64_t reset_after_us;
    size_t size;
    char bytes[]; /* the client's key, of `size` bytes */
};

/* Sets all but `rule`. There must be room for the check's client. */
void top_client_init(struct top_client *client, const struct check *check);
struct top_client *top_client_new(const struct check *check);

static inline struct top_client *top_client_copy(const struct top_client *client) {
    return g_memdup2(client, sizeof *client + client->size);
}

static inline struct span top_client_bytes(const struct top_client *client) {
    return (struct span){client->bytes, client->size};
}

/* Chooses clients while their table is locked, so it must be quick. Zeroed, it accepts all. */
struct client_filter {
    bool (*accepts)(const struct top_client *client, const void *context);
    const void *context;
};

static inline bool client_filter_accepts(struct client_filter filter,
                                         const struct top_client *client) {
    return !filter.accepts || filter.accepts(client, filter.context);
}

struct top *top_new(void);
void top_free(struct top *top);

/* Counts an answered check's result, which is not RESULT_NONE. */
void top_note(struct top *top, uint64_t rule, const struct check *check, enum result result,
              int64_t now_us);

/* Frees the entries of clients that have no refusal in the last five minutes. */
void top_sweep(struct top *top, int64_t now_us);

/* Returns copies of the tracked clients that were refused and that `filter` accepts, in no order.
 */
GPtrArray *top_clients(struct top *top, int64_t now_us, struct client_filter filter);
