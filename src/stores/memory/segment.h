/*
 * One part of the hash table: a lock and an array of slots with linear probing. Segments grow and
 * shrink one at a time, so a resize pauses few requests and little memory is unused. The caller
 * must hold the lock around every call here except segment_prefetch().
 */
#pragma once

#include <pthread.h>

#include "stores/memory/probing.h"

struct segment {
    _Alignas(64) pthread_mutex_t lock;
    uint32_t count; /* slots in use */
    uint32_t bans;  /* when this is 0, as it usually is, a check skips the lookup of a ban */
    uint32_t calls; /* counts towards the next sweep */
    uint64_t changes;

    /*
     * The fields below seldom change, so they have their own cache line, which every core can keep.
     * `slots` and `size` are atomic only so that segment_prefetch() may read them without the lock.
     */
    _Alignas(64) _Atomic(struct table_slot *) slots;
    _Atomic(uint32_t) size;
    uint32_t sweep_cursor;
    uint32_t inserts_since_purge; /* only those that found the segment full */
    int64_t purged_at_us;         /* when all expired slots were last removed in one pass */
    uint64_t evictions;
    uint64_t unrecorded_slots; /* in-flight slots that were refused for lack of memory */
};

/* Needs no lock: if the segment is resized meanwhile, this only prefetches the wrong address. */
static inline void segment_prefetch(const struct segment *segment, uint64_t id) {
    __builtin_prefetch(&segment->lock, 1);
    prefetch_home(atomic_load_explicit(&segment->slots, memory_order_relaxed),
                  atomic_load_explicit(&segment->size, memory_order_relaxed), id);
}

/* Returns NULL if there is no such slot. The pointer is valid until the next insert or removal. */
struct table_slot *lg_segment_find(const struct segment *segment, struct fingerprint fingerprint);

/* Always succeeds: if the segment is full and cannot grow, it evicts a counter. */
void lg_segment_insert(struct segment *segment, const struct table_slot *slot,
                       struct budget *budget, int64_t now_us);

/*
 * Evicts one counter near `requester` that has a heap ring and a lower priority, to free memory for
 * the requester's ring. Returns false if it finds none.
 */
bool lg_segment_evict_ring(struct segment *segment, const struct table_slot *requester,
                           struct budget *budget, int64_t now_us);

/*
 * Removes the expired counters among the next `steps` slots. On reaching the end of the segment, it
 * shrinks the segment if that is mostly empty, and returns true.
 */
bool lg_segment_sweep(struct segment *segment, uint32_t steps, struct budget *budget,
                      int64_t now_us);

void lg_segment_free(struct segment *segment, struct budget *budget);
