/* The one call that the engine makes on any store: "these checks, all or none". */
#pragma once

#include "core/check.h"

struct store_call {
    struct check *checks;
    size_t count;
    /* NULL if nobody waits; the call, its checks and their clients may then go once `run` returns.
     */
    void (*done)(struct store_call *call);
    /* Set by the store: what turns a time on its clock into Unix time. */
    int64_t clock_offset_us;
};

struct store {
    /*
     * Returns true if it has answered. Otherwise it calls `done` later, on the same thread, and the
     * call must last until then, or until the store is stopped. `done` may call `run` again.
     */
    bool (*run)(struct store *store, struct store_call *call);
    /* The time by which quotas turn. */
    int64_t (*wall_time)(const struct store *store);
};
