/*
 * A pause puts every rule in shadow. It takes effect on this node at once. A shared store keeps it
 * as a ban on a counter of our own, which each node writes or reads at intervals.
 */
#pragma once

#include "engine/engine.h"

/* Other nodes follow within a second. */
#define PAUSE_SYNC_EVERY_US (700 * LG_MILLISECOND)
#define PAUSE_UNTIL_RESUMED LG_MAX_PERIOD

/* 0 resumes. */
void pause_set(struct pause *pause, int64_t duration_us);
int64_t pause_left(const struct pause *pause);
/* Logs a change that nobody on this node has asked for. Call it at intervals. */
void pause_tell_changes(struct pause *pause);

/* One exchange with the store. It starts zeroed but for `done`, and is in use until that is called.
 */
struct pause_sync {
    struct store_call call;
    struct check check;
    struct pause *pause;
    unsigned version;
    bool has_failed;
    void (*done)(struct pause_sync *sync);
};

/* Returns true, without calling `done`, if it is over already. */
bool pause_sync(struct pause_sync *sync, struct engine *engine);
