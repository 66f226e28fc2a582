/* An array of slots with linear probing, as the segments of both tables have it. */
#pragma once

#include "stores/memory/slot.h"

/* Nine lookups in ten end within this many cache lines. */
#define LINES_TO_PREFETCH 4

/* The index at which the search for this ID starts. */
static inline uint32_t segment_home(uint64_t id, uint32_t size) {
    return (uint32_t)(((id >> 32) * size) >> 32);
}

static inline void prefetch_home(const struct table_slot *slots, uint32_t size, uint64_t id) {
    uintptr_t home = (uintptr_t)slots + segment_home(id, size) * sizeof(struct table_slot);
    for (uintptr_t line = 0; line < LINES_TO_PREFETCH; line++)
        __builtin_prefetch((void *)(home + line * 64), 1); // NOLINT(performance-no-int-to-ptr)
}

static inline uint32_t next_index(uint32_t index, uint32_t size) {
    return index + 1 == size ? 0 : index + 1;
}

static inline uint32_t distance(uint32_t from, uint32_t to, uint32_t size) {
    return to >= from ? to - from : to + size - from;
}

/* Whether a search would still find the slot at `index` after it had moved back to `gap`. */
static inline bool may_move_back(uint64_t id, uint32_t index, uint32_t gap, uint32_t size) {
    return distance(segment_home(id, size), index, size) >= distance(gap, index, size);
}

struct victim {
    struct table_slot *slot; /* NULL if there is none */
    float priority;
};

/* Chooses the counter to evict for `newcomer`; the top of segment.c says how. */
struct victim lg_find_victim(struct table_slot *slots, uint32_t size,
                             const struct table_slot *newcomer, bool rings_only, int64_t now_us);
