/*
 * A ring buffer of entries, sorted by time with the earliest first. The store provides its memory.
 */
#pragma once

#include <stdint.h>

#include "core/assert.h"

struct ring_entry {
    int64_t time_us;
    uint64_t value;
};

struct ring {
    struct ring_entry *entries;
    uint32_t room; /* the number of entries that fit; a power of two */
    uint32_t first;
    uint32_t length;
};

static inline struct ring_entry *ring_at(const struct ring *ring, uint32_t index) {
    ASSERT(index < ring->room && (ring->room & (ring->room - 1)) == 0);
    return &ring->entries[(ring->first + index) & (ring->room - 1)];
}

static inline struct ring_entry ring_pop(struct ring *ring) {
    ASSERT(ring->length > 0);
    struct ring_entry entry = *ring_at(ring, 0);
    ring->first = (ring->first + 1) & (ring->room - 1);
    ring->length--;
    return entry;
}

static inline void ring_insert(struct ring *ring, struct ring_entry entry) {
    ASSERT(ring->length < ring->room);
    uint32_t index = ring->length++;
    for (; index > 0 && ring_at(ring, index - 1)->time_us > entry.time_us; index--)
        *ring_at(ring, index) = *ring_at(ring, index - 1);
    *ring_at(ring, index) = entry;
}

/*
 * Adds a cost to a sliding log, which has one entry for each time. If the ring is full, the oldest
 * entry's cost is merged into the next oldest. That cost then counts for longer, so the log may
 * refuse early but never admits too many.
 */
static inline void ring_add_cost(struct ring *ring, struct ring_entry entry) {
    uint32_t index = ring->length;
    while (index > 0 && ring_at(ring, index - 1)->time_us > entry.time_us)
        index--;
    if (index > 0 && ring_at(ring, index - 1)->time_us == entry.time_us) {
        ring_at(ring, index - 1)->value += entry.value;
        return;
    }
    if (index == 0 && ring->length == ring->room) {
        ring_at(ring, 0)->value += entry.value;
        return;
    }
    uint64_t displaced = ring->length == ring->room ? ring_pop(ring).value : 0;
    ring_insert(ring, entry);
    ring_at(ring, 0)->value += displaced;
}

/* Moves the entries on whichever side has fewer. Entries before `index` keep their indexes. */
static inline void ring_remove(struct ring *ring, uint32_t index) {
    ASSERT(index < ring->length);
    if (index < ring->length / 2) {
        for (; index > 0; index--)
            *ring_at(ring, index) = *ring_at(ring, index - 1);
        ring_pop(ring);
    } else {
        for (ring->length--; index < ring->length; index++)
            *ring_at(ring, index) = *ring_at(ring, index + 1);
    }
}

static inline void ring_shift_times(struct ring *ring, int64_t by_us) {
    for (uint32_t i = 0; i < ring->length; i++)
        ring_at(ring, i)->time_us += by_us;
}
