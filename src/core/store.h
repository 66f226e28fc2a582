/*
 * The interface to a store of counters. The engine and the library's public calls reach the
 * counters only through it, so neither depends on where the counters are kept.
 */
#pragma once

#include "core/check.h"

struct store_call {
    struct check *checks;
    size_t count;
    /*
     * Normally the checks belong to one request, and either all of them spend or none does. With
     * `is_batch`, each is a request of its own. The Redis store takes no batches.
     */
    bool is_batch;
    /*
     * Its peeks stand in for a request's takes, so a recent refusal may be repeated for them too.
     */
    bool is_precheck;
    /*
     * The time of the decision. A caller with its own clock sets both fields. Otherwise the memory
     * store sets them from its clock. Redis always decides on its own clock, and ignores them.
     */
    bool has_time;
    int64_t time_us;
    /*
     * Called when a store answers after `run` has returned. If it is NULL, the caller does not need
     * the answer, and may free the call, its checks and their clients as soon as `run` returns.
     */
    void (*done)(struct store_call *call);
    /* Only the file store can fail. It then sets this, and the verdicts mean nothing. */
    lg_status error;
};

struct store {
    /*
     * Fills in each check's verdict and returns true, or returns false and calls `done` later on
     * the same thread. In that case the call must stay valid until then, or until the store is
     * stopped. `done` may call `run` again.
     */
    bool (*run)(struct store *store, struct store_call *call);
    /* The Unix time that decides which day, week, month or year a quota is in. */
    int64_t (*wall_time)(const struct store *store);
    /* What to add to a verdict's time to get Unix time. The call has just been answered. */
    int64_t (*clock_offset)(const struct store *store, const struct store_call *call);
    /* So many calls are waiting that callers should not read ahead for more. */
    bool is_behind;
};
