/*
 * An algorithm defines only how much a client has used. counter.c turns that into decisions, in the
 * same way for all algorithms.
 */
#pragma once

#include "core/arithmetic.h"
#include "core/counter.h"

struct algorithm_methods {
    /*
     * Updates the usage for the time from the counter's stamp to `now_us`. The caller then sets the
     * stamp.
     */
    void (*age)(struct counter *, const struct rate *, int64_t now_us);
    /*
     * Called when the clock has gone back to `now_us`. Adjusts the counter so that its usage stays
     * the same once the caller sets the stamp to that time. May be NULL.
     */
    void (*rewind)(struct counter *, const struct rate *, int64_t now_us);
    uint64_t (*used)(const struct counter *, const struct rate *);
    /* The shortest wait until no more than `target` is used, given that more is used now. */
    int64_t (*wait)(const struct counter *, const struct rate *, uint64_t target);
    void (*add)(struct counter *, const struct check *);
    void (*subtract)(struct counter *, const struct check *);
};

extern const struct algorithm_methods lg_bucket_methods, lg_ban_methods, lg_fixed_window_methods,
    lg_sliding_counter_methods, lg_quota_methods, lg_sliding_log_methods, lg_lease_methods;

/* How long after the counter's stamp the check's cost is spent. */
static inline int64_t spending_delay(const struct check *check) {
    return check->operation == OPERATION_RESERVE ? check->verdict.delay_us : 0;
}

/* The time of the newest usage that the check may give back. A refund leaves reservations alone. */
static inline int64_t newest_to_give_back(const struct counter *counter,
                                          const struct check *check) {
    bool is_ahead =
        check->operation == OPERATION_REFUND && check->charged_at_us > counter->stamp_us;
    return is_ahead ? counter->stamp_us : check->charged_at_us;
}

bool lg_lease_is_held(const struct counter *counter, uint64_t lease);

/* Restarts the timeout of the check's lease, unless the lease has already ended. */
void lg_lease_renew(struct counter *counter, const struct check *check);

/* For the fast paths. It sets each field, because clearing the struct first takes 8 ns more. */
static inline void set_take_verdict(struct check *check, uint64_t used, int64_t retry_after_us,
                                    int64_t reset_after_us, int64_t now_us) {
    struct verdict *verdict = &check->verdict;
    verdict->allowed = retry_after_us == 0;
    verdict->unknown = verdict->is_local = verdict->may_lift_ban = false;
    verdict->starts_ban = verdict->lifts_ban = false;
    verdict->banned_us = verdict->refill_after_us = verdict->delay_us = 0;
    verdict->remaining = check->rate.capacity - used;
    verdict->used = used;
    verdict->retry_after_us = retry_after_us;
    verdict->reset_after_us = reset_after_us;
    verdict->at_us = now_us;
}

/*
 * A fast path of lg_counter_take(), for a sliding counter that has room, and was last used in the
 * present window. In any other case it returns false and changes nothing.
 */
bool lg_take_within_window(struct counter *counter, struct check *check, int64_t now_us);

/*
 * A fast path of lg_counter_take(), for a token bucket whose level fits in 64 bits. It also needs a
 * cost and a usage within the capacity, and a clock that has not gone back. In any other case it
 * returns false and changes nothing.
 */
bool lg_take_small_token(struct counter *counter, struct check *check, int64_t now_us);

/* Raises a bucket's level, if need be, so that it takes this long to drain. */
void lg_bucket_fill_for(struct counter *counter, const struct rate *rate, int64_t duration_us);
