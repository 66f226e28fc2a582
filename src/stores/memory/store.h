/* The memory store: a table and a steady clock behind the store interface. Threads may share it. */
#pragma once

#include <stdatomic.h>

#include "core/store.h"
#include "stores/memory/clock.h"
#include "stores/memory/table.h"

struct memory_store {
    struct store store;
    struct table *table;
    struct steady_clock clock;
    /* How far `clock` is behind Redis's clock, when the table holds copies of Redis's counters. */
    _Atomic(int64_t) lag_us;
};

static inline int64_t memory_store_now(const struct memory_store *memory) {
    return steady_clock_now(memory->clock) + memory->lag_us;
}

/*
 * The `wall_time` and `clock_offset` of a store with a steady clock. The offset is how far the
 * system's clock has been adjusted since the steady clock started at Unix time.
 */
int64_t lg_system_time(const struct store *store);
int64_t lg_system_clock_step(const struct store *store, const struct store_call *call);

/* `cap` is the most memory that the counters may take, in bytes. */
lg_status lg_memory_store_open(struct memory_store *memory, size_t cap);
void lg_memory_store_close(struct memory_store *memory);
