/* The one call that the engine makes on any store: "these checks, all or none". */
#pragma once

#include "core/check.h"

struct store_call {
    struct check *checks;
    size_t count;
    /* NULL if nobody waits for the answer; a store that answers later then copies the checks. */
    void (*done)(struct store_call *call);
    /* Set by the store: what turns a time on its clock into Unix time. */
    int64_t clock_offset_us;
};

struct store {
    /* Returns true if it has answered. Otherwise it calls `done` later, on the same thread. */
    bool (*run)(struct store *store, struct store_call *call);
};
