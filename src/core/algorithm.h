/* An algorithm only defines what is used. counter.c turns that into decisions, alike for all. */
#pragma once

#include "core/arithmetic.h"
#include "core/counter.h"

struct algorithm_methods {
    /* Lets time pass from the counter's stamp to `now_us`. The caller then sets the stamp. */
    void (*age)(struct counter *, const struct rate *, int64_t now_us);
    /* Prepares for a stamp of `now_us`, which is earlier, with the same usage. May be NULL. */
    void (*rewind)(struct counter *, const struct rate *, int64_t now_us);
    uint64_t (*used)(const struct counter *, const struct rate *);
    /* The shortest wait until no more than `target` is used, given that more is used now. */
    int64_t (*wait)(const struct counter *, const struct rate *, uint64_t target);
    void (*add)(struct counter *, const struct check *);
    void (*subtract)(struct counter *, const struct check *);
};

extern const struct algorithm_methods lg_bucket_methods, lg_ban_methods, lg_fixed_window_methods,
    lg_sliding_counter_methods, lg_quota_methods, lg_sliding_log_methods, lg_lease_methods;

/* Gives the check's lease a full length again, if it is still held. */
void lg_lease_renew(struct counter *counter, const struct check *check);

/* lg_counter_take() for the usual token bucket. For any other it returns false, and does nothing.
 */
bool lg_take_small_token(struct counter *counter, struct check *check, int64_t now_us);
