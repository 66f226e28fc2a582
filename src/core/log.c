/*
 * Sliding logs and in-flight limits, which keep a ring entry for each request. An entry's time is
 * when it expires. In a sliding log an entry's value is its cost, and `amount` is the sum of the
 * costs. In an in-flight limit the value is the ID of a lease.
 */
#include "core/algorithm.h"

static bool first_has_ended(const struct ring *ring, int64_t now_us) {
    return ring->length > 0 && ring_at(ring, 0)->time_us <= now_us;
}

static int64_t wait_for_last(const struct counter *counter) {
    ASSERT(counter->ring.length > 0);
    return ring_at(&counter->ring, counter->ring.length - 1)->time_us - counter->stamp_us;
}

static void ring_rewind(struct counter *counter, const struct rate *rate, int64_t now_us) {
    ring_shift_times(&counter->ring, now_us - counter->stamp_us);
}

static void log_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    while (first_has_ended(&counter->ring, now_us))
        counter->amount -= ring_pop(&counter->ring).value;
}

static uint64_t log_used(const struct counter *counter, const struct rate *rate) {
    return counter->amount;
}

static int64_t log_wait(const struct counter *counter, const struct rate *rate, uint64_t target) {
    uint64_t used = counter->amount;
    for (uint32_t i = 0; target > 0 && i + 1 < counter->ring.length; i++) {
        const struct ring_entry *entry = ring_at(&counter->ring, i);
        used -= entry->value;
        if (used <= target)
            return entry->time_us - counter->stamp_us;
    }
    return wait_for_last(counter);
}

static void log_add(struct counter *counter, const struct check *check) {
    struct ring_entry entry = {counter->stamp_us + spending_delay(check) + check->rate.period_us,
                               smaller(check->cost, LG_MAX_AMOUNT - counter->amount)};
    if (entry.value == 0)
        return;
    counter->amount += entry.value;
    ring_add_cost(&counter->ring, entry);
}

static void log_subtract(struct counter *counter, const struct check *check) {
    uint64_t left = check->cost;
    int64_t newest_us = newest_to_give_back(counter, check);
    for (uint32_t i = counter->ring.length; i-- > 0 && left > 0;) {
        struct ring_entry *entry = ring_at(&counter->ring, i);
        if (entry->time_us - check->rate.period_us > newest_us)
            continue;
        uint64_t taken = smaller(entry->value, left);
        left -= taken;
        counter->amount -= taken;
        entry->value -= taken;
        if (entry->value == 0)
            ring_remove(&counter->ring, i);
    }
}

const struct algorithm_methods lg_sliding_log_methods = {
    .age = log_age,
    .rewind = ring_rewind,
    .used = log_used,
    .wait = log_wait,
    .add = log_add,
    .subtract = log_subtract,
};

static void lease_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    while (first_has_ended(&counter->ring, now_us))
        ring_pop(&counter->ring);
}

static uint64_t lease_used(const struct counter *counter, const struct rate *rate) {
    return counter->ring.length;
}

/* Ignores `target`: this is only asked for the reset time, as a refusal's retry time is fixed. */
static int64_t lease_wait(const struct counter *counter, const struct rate *rate, uint64_t target) {
    return wait_for_last(counter);
}

static void lease_add(struct counter *counter, const struct check *check) {
    if (check->cost > 0 && counter->ring.length < counter->ring.room)
        ring_insert(&counter->ring,
                    (struct ring_entry){counter->stamp_us + check->rate.period_us, check->lease});
}

/* The lease's index, or the ring's length if it is not there. */
static uint32_t find_lease(const struct ring *ring, uint64_t lease) {
    uint32_t index = 0;
    while (index < ring->length && ring_at(ring, index)->value != lease)
        index++;
    return index;
}

bool lg_lease_is_held(const struct counter *counter, uint64_t lease) {
    return find_lease(&counter->ring, lease) < counter->ring.length;
}

static void lease_subtract(struct counter *counter, const struct check *check) {
    uint32_t index = find_lease(&counter->ring, check->lease);
    if (index < counter->ring.length)
        ring_remove(&counter->ring, index);
}

void lg_lease_renew(struct counter *counter, const struct check *check) {
    uint32_t held = counter->ring.length;
    lease_subtract(counter, check);
    if (counter->ring.length < held)
        lease_add(counter, check);
}

const struct algorithm_methods lg_lease_methods = {
    .age = lease_age,
    .rewind = ring_rewind,
    .used = lease_used,
    .wait = lease_wait,
    .add = lease_add,
    .subtract = lease_subtract,
};

/* The ID given to a lease that another node holds, since Redis reports only how many there are. */
#define FOREIGN_LEASE 0

static bool leases_sync_step(struct ring *ring, uint64_t used, int64_t end_us) {
    if (ring->length > used) {
        uint32_t index = find_lease(ring, FOREIGN_LEASE);
        ring_remove(ring, index < ring->length ? index : 0);
    } else if (ring->length < used && ring->length < ring->room) {
        ring_insert(ring, (struct ring_entry){end_us, FOREIGN_LEASE});
    } else {
        return false;
    }
    return ring->length != used;
}

bool lg_ring_sync_step(struct counter *counter, enum algorithm algorithm,
                       struct remote_counter remote) {
    struct ring *ring = &counter->ring;
    int64_t end_us = counter->stamp_us + (int64_t)remote.extra;
    if (algorithm == ALGORITHM_IN_FLIGHT)
        return leases_sync_step(ring, remote.amount, end_us);
    while (counter->amount > remote.amount) {
        uint64_t taken = smaller(ring_at(ring, 0)->value, counter->amount - remote.amount);
        counter->amount -= taken;
        ring_at(ring, 0)->value -= taken;
        if (ring_at(ring, 0)->value == 0)
            ring_pop(ring);
    }
    if (counter->amount < remote.amount)
        ring_add_cost(ring, (struct ring_entry){end_us, remote.amount - counter->amount});
    counter->amount = remote.amount;
    return false;
}
