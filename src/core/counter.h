/* What one client has used under one limit, and the decisions that follow from it. */
#pragma once

#include "core/check.h"
#include "core/ring.h"

/*
 * Threads read the clock before they take the lock, so a counter sees times slightly out of order.
 * A time up to this much before its stamp counts as the stamp. An earlier one means that the clock
 * has gone back.
 */
#define CLOCK_TOLERANCE LG_SECOND

/* The retry time of an in-flight limit is a guess, since a request may end at any moment. */
#define IN_FLIGHT_RETRY_HINT LG_SECOND

#define COUNTER_AMOUNT_BITS 40
#define COUNTER_EXTRA_BITS 45

/* A window's `extra` has a sum in these bits, and reserved windows above them; see window.c. */
#define PREVIOUS_SUM_MASK ((UINT64_C(1) << COUNTER_AMOUNT_BITS) - 1)

/*
 * A counter holds what was used rather than what is left, so it stays valid if the limit changes.
 */
struct counter {
    int64_t stamp_us; /* the time at which the other fields were up to date */
    uint64_t amount;  /* each algorithm's file says what these two mean */
    uint64_t extra;
    struct ring ring; /* the entries of a sliding log, or the leases of an in-flight limit */
};

static inline bool algorithm_has_ring(enum algorithm algorithm) {
    return algorithm == ALGORITHM_SLIDING_LOG || algorithm == ALGORITHM_IN_FLIGHT;
}

/*
 * Brings the counter up to date at `now_us`. Returns true if the clock has gone back by more than
 * CLOCK_TOLERANCE. The counter has then moved back with it, and must be stored even by a peek.
 */
bool lg_counter_advance(struct counter *counter, const struct rate *rate, int64_t now_us);

/* Sets the verdict's `allowed`, `retry_after_us` and `delay_us` for a request of this cost. */
void lg_counter_judge(const struct counter *counter, struct check *check, uint64_t cost);

/* Makes the verdict a refusal if the lease to be renewed has ended. */
void lg_counter_judge_renewal(const struct counter *counter, struct check *check);

/* Carries out the check's operation; a take must have been judged first. */
void lg_counter_apply(struct counter *counter, const struct check *check);

/*
 * Whether the request that this check refunds can have helped to start the client's ban, of which
 * `banned_us` is left. For that the counter must be full, and the ban must be no longer than the
 * rule's and no older than the request. If the refund then makes room, the ban is lifted.
 */
bool lg_refund_may_lift_ban(const struct counter *counter, const struct check *check,
                            int64_t banned_us);

/* The usage of a counter in Redis, for the check that it has just answered. */
uint64_t lg_remote_used(const struct check *check, struct remote_counter remote);

/* Sets the verdict's `used`, `remaining`, `reset_after_us`, `refill_after_us` and `at_us`. */
void lg_counter_describe(const struct counter *counter, struct check *check);

/* Runs the four steps above for a take that is its request's only check. */
void lg_counter_take(struct counter *counter, struct check *check, int64_t now_us);

/*
 * Changes a sliding log or a set of leases to match the usage that Redis reported. A log takes one
 * step. Leases change by one in each step, so that the caller can grow the ring in between. Returns
 * true if another step is needed.
 *
 * Redis does not send its entries, so usage that is new to this node is assumed to last as long as
 * Redis's newest entry.
 */
bool lg_ring_sync_step(struct counter *counter, enum algorithm algorithm,
                       struct remote_counter remote);

/* A ban is stored as a counter of its own, which holds the time that is left. */
extern const struct rate lg_ban_rate;
int64_t lg_ban_left(const struct counter *ban);
void lg_ban_start(struct counter *ban, int64_t duration_us);
