/* The hash table that holds all clients' counters within a memory cap. Threads may share it. */
#pragma once

#include "core/check.h"

#define TABLE_DEFAULT_CAP ((size_t)256 << 20)
#define TABLE_MIN_CAP (UINT64_C(64) << 10)
#define TABLE_MAX_CAP (UINT64_C(1) << 40)

struct table;

struct table_statistics {
    size_t keys;
    size_t bans; /* how many of the keys are bans */
    size_t bytes;
    uint64_t evictions;        /* of counters that had not expired */
    uint64_t unrecorded_slots; /* in-flight slots that were refused for lack of memory */
    uint64_t changes;          /* grows whenever an operation changes usage or a ban */
    uint64_t repairs;          /* in a file, after a process died in the middle of a change */
};

lg_status lg_table_new(size_t cap, struct table **result);
void lg_table_free(struct table *table);

/*
 * Answers one request's checks atomically. The takes spend only if all of them have room, apart
 * from those in shadow mode.
 */
void lg_table_run(struct table *table, struct check *checks, size_t count, int64_t now_us);

/* The same for a request that is already refused: its takes get verdicts, but spend nothing. */
void lg_table_run_refused(struct table *table, struct check *checks, size_t count, int64_t now_us);

/* Overwrites the check's counter and ban with the state that Redis reported for them. */
void lg_table_sync_counter(struct table *table, const struct check *answered,
                           struct remote_counter remote, int64_t now_us);

/*
 * lg_table_run() in two steps, for checks that are each a request of their own. The first step
 * hashes the keys and prefetches the counters, so other work can be done while they load.
 */
void lg_table_prepare(struct table *table, struct check *checks, size_t count);
void lg_table_run_prepared(struct table *table, struct check *check, int64_t now_us);

/*
 * Removes the expired counters among about `steps` slots, continuing where the last sweep stopped.
 * Answering checks also sweeps a little, so this is needed only to shrink a table without traffic.
 */
void lg_table_sweep(struct table *table, uint32_t steps, int64_t now_us);

/* Between these two calls, no other thread is in the middle of a change. */
void lg_table_lock_all(struct table *table);
void lg_table_unlock_all(struct table *table);

struct table_statistics lg_table_statistics(struct table *table);
