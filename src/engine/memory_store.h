/* The table and its steady clock, as a store that all threads share. */
#pragma once

#include <stdatomic.h>

#include "core/store.h"
#include "memory/clock.h"
#include "memory/table.h"

struct memory_store {
    struct store store;
    struct table *table;
    struct steady_clock clock;
    _Atomic(int64_t)
        lag_us; /* of `clock` behind Redis's, where the table holds copies from there */
};

static inline int64_t memory_store_now(const struct memory_store *memory) {
    return steady_clock_now(memory->clock) + memory->lag_us;
}

lg_status memory_store_open(struct memory_store *memory, size_t cap);
void memory_store_close(struct memory_store *memory);

/* How far the wall clock has been stepped since the start, in whole seconds. */
int64_t memory_store_wall_offset(int64_t steady_now_us);
