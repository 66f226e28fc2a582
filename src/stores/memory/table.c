#include "stores/memory/table_private.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/*
 * The size to aim for when the table is at its cap. A segment stays locked while it is resized, so
 * this bounds the longest pause.
 */
#define FULL_SEGMENT_BYTES ((size_t)1 << 20)
/* Even a small table gets this many segments if it can, so that threads seldom share a lock. */
#define WANTED_SEGMENTS 64
#define FEWEST_PAGES_IN_FULL_SEGMENT 16
/* The most slots that a sweep visits under one lock. */
#define SWEEP_STRIDE 256

static uint32_t segment_count_for(size_t cap, size_t page_size) {
    size_t count = 1;
    while (count < MAX_SEGMENTS && (count < WANTED_SEGMENTS || cap / count > FULL_SEGMENT_BYTES) &&
           cap / (count * 2) >= FEWEST_PAGES_IN_FULL_SEGMENT * page_size)
        count *= 2;
    return (uint32_t)count;
}

lg_status lg_table_new(size_t cap, struct table **result) {
    *result = NULL;
    if (cap < TABLE_MIN_CAP || cap > TABLE_MAX_CAP)
        return LG_ERROR_MEMORY_CAP;
    unsigned char hash_key[16];
    if (getentropy(hash_key, sizeof hash_key) != 0)
        return LG_ERROR_RANDOM;

    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    uint32_t count = segment_count_for(cap, page_size);
    size_t own_bytes = sizeof(struct table) + count * sizeof(struct segment);
    struct table *table = aligned_alloc(_Alignof(struct table), own_bytes);
    if (!table)
        return LG_ERROR_MEMORY;
    /* Each segment has a page from the start, so no later call can fail for lack of memory. */
    char *pages =
        mmap(NULL, count * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        free(table);
        return LG_ERROR_MEMORY;
    }

    memset(table, 0, own_bytes);
    memcpy(table->hash_key, hash_key, sizeof hash_key);
    table->segment_mask = count - 1;
    table->budget.cap = cap;
    table->budget.page_size = page_size;
    table->budget.spent_on_slots = count * page_size;
    table->budget.spent = own_bytes + count * page_size;
    for (uint32_t i = 0; i < count; i++) {
        struct segment *segment = &table->segments[i];
        pthread_mutex_init(&segment->lock, NULL);
        segment->slots = (struct table_slot *)(pages + i * page_size);
        segment->size = (uint32_t)(page_size / sizeof(struct table_slot));
    }
    *result = table;
    return LG_OK;
}

void lg_table_free(struct table *table) {
    if (!table)
        return;
    for (uint32_t i = 0; i <= table->segment_mask; i++) {
        lg_segment_free(&table->segments[i], &table->budget);
        pthread_mutex_destroy(&table->segments[i].lock);
    }
    /* Every slot array and ring has been given back. */
    ASSERT(table->budget.spent ==
           sizeof *table + (table->segment_mask + 1) * sizeof(struct segment));
    free(table);
}

__attribute__((noinline)) void lg_table_sweep(struct table *table, uint32_t steps, int64_t now_us) {
    for (uint32_t passes = 0; steps > 0 && passes <= table->segment_mask;) {
        uint32_t stride = steps < SWEEP_STRIDE ? steps : SWEEP_STRIDE;
        steps -= stride;
        struct segment *segment = table_segment(table, table->sweep_segment);
        pthread_mutex_lock(&segment->lock);
        bool finished = lg_segment_sweep(segment, stride, &table->budget, now_us);
        pthread_mutex_unlock(&segment->lock);
        if (finished) {
            table->sweep_segment++;
            passes++;
        }
    }
}

void lg_table_lock_all(struct table *table) {
    for (uint32_t i = 0; i <= table->segment_mask; i++)
        pthread_mutex_lock(&table->segments[i].lock);
}

void lg_table_unlock_all(struct table *table) {
    for (uint32_t i = 0; i <= table->segment_mask; i++)
        pthread_mutex_unlock(&table->segments[i].lock);
}

struct table_statistics lg_table_statistics(struct table *table) {
    struct table_statistics statistics = {.bytes = table->budget.spent};
    for (uint32_t i = 0; i <= table->segment_mask; i++) {
        struct segment *segment = &table->segments[i];
        pthread_mutex_lock(&segment->lock);
        statistics.keys += segment->count;
        statistics.bans += segment->bans;
        statistics.evictions += segment->evictions;
        statistics.unrecorded_slots += segment->unrecorded_slots;
        statistics.changes += segment->changes;
        pthread_mutex_unlock(&segment->lock);
    }
    return statistics;
}
