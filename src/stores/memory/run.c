/*
 * Runs checks on the table in memory. answer.c answers them, and this file makes that atomic.
 *
 * A counter and its ban have the same fingerprint, so they are in the same segment, and a request
 * with one check takes one lock. A request with several checks must spend from all of them or from
 * none, so it holds the locks of all their segments at once. It collects the segments' indexes in a
 * bit set, and locks them in ascending order. The set ensures that no segment is locked twice, and
 * the order that no two threads deadlock. Nothing else holds two locks: an eviction stays within
 * its own segment, and the sweep runs only after the locks are released.
 */
#include <stdlib.h>

#include "stores/memory/access.h"
#include "stores/memory/table_private.h"

/*
 * Requests also remove expired counters, so the library needs no background thread. Every 512th
 * call on a segment sweeps 128 slots of the table.
 */
#define CALLS_BETWEEN_SWEEPS 512
#define SLOTS_IN_A_SWEEP 128
/* The most leases that one reply from Redis adds or removes, to bound the time under the lock. */
#define MAX_SYNC_STEPS 256

/* There are two loops, because prefetches overlap only if they are issued close together. */
void lg_table_prepare(struct table *table, struct check *checks, size_t count) {
    for (size_t i = 0; i < count; i++)
        compute_fingerprint(table->hash_key, &checks[i]);
    for (size_t i = 0; i < count; i++)
        segment_prefetch(table_segment(table, checks[i].fingerprint[0]), checks[i].fingerprint[0]);
}

static struct locked_table locked(struct table *table, int64_t now_us) {
    return (struct locked_table){&lg_memory_access, table, now_us};
}

static bool sweep_is_due(struct segment *segment) {
    return ++segment->calls % CALLS_BETWEEN_SWEEPS == 0;
}

/*
 * A fast path for lg_answer_one(), at a third of its cost: a take on a counter that is already in
 * the table and involves no ring or ban. For any other check it returns false and changes nothing.
 */
static bool take_in_place(struct segment *segment, struct check *check, int64_t now_us) {
    const struct rate *rate = &check->rate;
    if (!is_plain_take(check) || segment->bans > 0)
        return false;
    struct table_slot *slot = lg_segment_find(segment, fingerprint_of(check, rate->algorithm));
    if (!slot)
        return false;
    take_from_slot(slot, check, now_us);
    segment->changes += check->verdict.allowed;
    return true;
}

__attribute__((flatten)) void lg_table_run_prepared(struct table *table, struct check *check,
                                                    int64_t now_us) {
    struct segment *segment = table_segment(table, check->fingerprint[0]);
    pthread_mutex_lock(&segment->lock);
    if (!take_in_place(segment, check, now_us))
        lg_answer_one(locked(table, now_us), check);
    bool sweep = sweep_is_due(segment);
    pthread_mutex_unlock(&segment->lock);
    if (sweep)
        lg_table_sweep(table, SLOTS_IN_A_SWEEP, now_us);
}

struct segment_set {
    uint64_t words[MAX_SEGMENTS / 64];
};

/* Returns false if the set has it already. */
static bool set_add(struct segment_set *set, uint32_t index) {
    bool is_new = !(set->words[index / 64] >> index % 64 & 1);
    set->words[index / 64] |= UINT64_C(1) << index % 64;
    return is_new;
}

/* Locks or unlocks the segments in ascending order, so that two threads cannot deadlock. */
static void for_each_lock(struct table *table, const struct segment_set *set,
                          int (*action)(pthread_mutex_t *)) {
    for (uint32_t word = 0; word <= table->segment_mask / 64; word++)
        for (uint64_t bits = set->words[word]; bits; bits &= bits - 1)
            action(&table->segments[word * 64 + (uint32_t)__builtin_ctzll(bits)].lock);
}

static __attribute__((noinline)) void lock_and_run(struct table *table, struct check *checks,
                                                   size_t count, bool may_pass, int64_t now_us) {
    struct segment_set involved = {0};
    lg_table_prepare(table, checks, count);
    bool shares_segment = false;
    for (size_t i = 0; i < count; i++)
        shares_segment |= !set_add(&involved, table_segment_index(table, checks[i].fingerprint[0]));
    for_each_lock(table, &involved, pthread_mutex_lock);
    lg_answer_all(locked(table, now_us), checks, count, shares_segment, may_pass);
    bool sweep = sweep_is_due(table_segment(table, checks[0].fingerprint[0]));
    for_each_lock(table, &involved, pthread_mutex_unlock);
    if (sweep)
        lg_table_sweep(table, SLOTS_IN_A_SWEEP, now_us);
}

void lg_table_run(struct table *table, struct check *checks, size_t count, int64_t now_us) {
    if (count == 1) {
        lg_table_prepare(table, checks, 1);
        lg_table_run_prepared(table, checks, now_us);
    } else if (count > 1) {
        lock_and_run(table, checks, count, true, now_us);
    }
}

void lg_table_run_refused(struct table *table, struct check *checks, size_t count, int64_t now_us) {
    if (count > 0)
        lock_and_run(table, checks, count, false, now_us);
}

static void sync_ring(struct counter_access *access, const struct check *check,
                      struct remote_counter remote) {
    struct counter *counter = &access->unpacked.counter;
    float usage_ratio = usage_ratio_of(remote.amount, check->rate.capacity);
    /* Apply this node's own operation first, so that its lease keeps its ID in the copy. */
    bool is_own_lease = check->rate.algorithm == ALGORITHM_IN_FLIGHT &&
                        (check->operation != OPERATION_TAKE || remote.has_spent);
    if (is_own_lease) {
        lg_access_grow_ring(access, usage_ratio);
        lg_counter_apply(counter, check);
    }
    int steps = 0;
    do {
        if (remote.amount > counter->ring.length)
            lg_access_grow_ring(access, usage_ratio);
    } while (lg_ring_sync_step(counter, check->rate.algorithm, remote) && ++steps < MAX_SYNC_STEPS);
}

void lg_table_sync_counter(struct table *table, const struct check *answered,
                           struct remote_counter remote, int64_t now_us) {
    struct check check = *answered;
    compute_fingerprint(table->hash_key, &check);
    /* The numbers are as of Redis's time, so use that unless it is far from the store's clock. */
    if (llabs(check.verdict.at_us - now_us) < CLOCK_TOLERANCE)
        now_us = check.verdict.at_us;
    struct segment *segment = table_segment(table, check.fingerprint[0]);
    pthread_mutex_lock(&segment->lock);
    struct counter_access access;
    lg_access_counter(&access, locked(table, now_us), &check, &check.rate);
    struct counter *counter = &access.unpacked.counter;
    if (algorithm_has_ring(check.rate.algorithm)) {
        sync_ring(&access, &check, remote);
    } else {
        counter->stamp_us = now_us;
        counter->amount = remote.amount;
        counter->extra = remote.extra;
    }
    lg_counter_describe(counter, &check);
    uint64_t capacity = check.rate.capacity;
    lg_access_save(&access, check.verdict.reset_after_us,
                   usage_ratio_of(capacity - check.verdict.remaining, capacity));
    segment->changes++;
    if (check.verdict.banned_us > 0 || lg_find_ban(locked(table, now_us), &check) > 0)
        lg_set_ban(locked(table, now_us), &check, check.verdict.banned_us);
    pthread_mutex_unlock(&segment->lock);
}
