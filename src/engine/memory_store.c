#include "engine/memory_store.h"

/* The coarse clock is nearly free to read, and lags by less than this. */
#define COARSE_CLOCK_ERROR (100 * LG_MILLISECOND)

int64_t memory_store_wall_offset(int64_t steady_now_us) {
    int64_t step = clock_read_us(CLOCK_REALTIME_COARSE) - steady_now_us - COARSE_CLOCK_ERROR;
    /* Rounded up, so that a reset is never announced too early. */
    return (step + (step > 0 ? LG_SECOND - 1 : 0)) / LG_SECOND * LG_SECOND;
}

static bool run(struct store *store, struct store_call *call) {
    const struct memory_store *memory = (const struct memory_store *)store;
    /* The counter is on its way from memory while the clocks are read. */
    if (call->count == 1)
        lg_table_prepare(memory->table, call->checks, 1);
    int64_t now_us = memory_store_now(memory);
    call->clock_offset_us = memory_store_wall_offset(now_us);
    if (call->count == 1)
        lg_table_run_prepared(memory->table, call->checks, now_us);
    else
        lg_table_run(memory->table, call->checks, call->count, now_us);
    return true;
}

static int64_t wall_time(const struct store *store) {
    return clock_read_us(CLOCK_REALTIME);
}

lg_status memory_store_open(struct memory_store *memory, size_t cap) {
    *memory = (struct memory_store){.store = {run, wall_time}, .clock = steady_clock_start()};
    return lg_table_new(cap, &memory->table);
}

void memory_store_close(struct memory_store *memory) {
    lg_table_free(memory->table);
}
