/*
 * Maps clients' IDs to one number each, in bounded memory. A table that may not grow keeps only a
 * random sample of the IDs, which it halves as often as it must. An ID that is still in the sample
 * has always been, so its number is complete, and the sample's size tells how many IDs there were.
 */
#pragma once

#include "text/span.h"

/* A keyed hash, which is never 0. */
uint64_t id_of(struct span bytes);

/* Zero it, and set `budget`. */
struct id_table {
    size_t *budget; /* the bytes that it and other tables may still take; NULL for no bound */
    struct id_slot {
        uint64_t id, value;
    } * slots; /* the ID of a free slot is 0 */
    size_t size, count;
    unsigned halvings;
};

static inline bool id_is_in_sample(uint64_t id, unsigned halvings) {
    return (id & ((UINT64_C(1) << halvings) - 1)) == 0;
}

/* Returns the ID's number, which starts at 0, until the next call. It is NULL outside the sample.
 */
uint64_t *id_table_add(struct id_table *table, uint64_t id);
/* Returns 0 if the table lacks the ID. */
uint64_t id_table_get(const struct id_table *table, uint64_t id);
void id_table_prefetch(const struct id_table *table, uint64_t id);

/* How many IDs have been added. It is an estimate unless `halvings` is 0. */
static inline uint64_t id_table_total(const struct id_table *table) {
    return (uint64_t)table->count << table->halvings;
}

/* Empties the table, which may be used again. */
void id_table_clear(struct id_table *table);
