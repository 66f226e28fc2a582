#include "stores/memory/store.h"

#include "core/arithmetic.h"

/* CLOCK_REALTIME_COARSE is very cheap to read, and lags by less than this. */
#define COARSE_CLOCK_ERROR (100 * LG_MILLISECOND)
/* A batch prefetches this many counters at a time. The processor would drop any more prefetches. */
#define BATCH_STEP ((size_t)4)

static int64_t time_of_call(const struct memory_store *memory, struct store_call *call) {
    if (!call->has_time)
        call->time_us = memory_store_now(memory);
    call->has_time = true;
    return call->time_us;
}

/* Prefetches the counters of the next step while it answers the checks of the current one. */
__attribute__((noinline, flatten)) static void run_batch(struct table *table, struct check *checks,
                                                         size_t count, int64_t now_us) {
    for (size_t done = 0, prepared = 0; done < count;) {
        size_t step = smaller(count - prepared, BATCH_STEP);
        lg_table_prepare(table, checks + prepared, step);
        for (; done < prepared; done++)
            lg_table_run_prepared(table, &checks[done], now_us);
        prepared += step;
    }
}

__attribute__((flatten)) static bool run_in_memory(struct store *store, struct store_call *call) {
    const struct memory_store *memory = (const struct memory_store *)store;
    if (call->count == 1) {
        /* Prefetch first, so that the counter loads while the clock is read. */
        lg_table_prepare(memory->table, call->checks, 1);
        lg_table_run_prepared(memory->table, call->checks, time_of_call(memory, call));
    } else if (call->is_batch) {
        run_batch(memory->table, call->checks, call->count, time_of_call(memory, call));
    } else {
        lg_table_run(memory->table, call->checks, call->count, time_of_call(memory, call));
    }
    return true;
}

int64_t lg_system_time(const struct store *store) {
    return clock_read_us(CLOCK_REALTIME);
}

int64_t lg_system_clock_step(const struct store *store, const struct store_call *call) {
    int64_t step = clock_read_us(CLOCK_REALTIME_COARSE) - call->time_us - COARSE_CLOCK_ERROR;
    /* Rounded up to whole seconds, so that a reset is never announced too early. */
    return (step + (step > 0 ? LG_SECOND - 1 : 0)) / LG_SECOND * LG_SECOND;
}

lg_status lg_memory_store_open(struct memory_store *memory, size_t cap) {
    *memory =
        (struct memory_store){.store = {run_in_memory, lg_system_time, lg_system_clock_step, false},
                              .clock = steady_clock_start()};
    return lg_table_new(cap, &memory->table);
}

void lg_memory_store_close(struct memory_store *memory) {
    lg_table_free(memory->table);
}
