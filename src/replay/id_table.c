#include "replay/id_table.h"

#include <glib.h>
#include <sodium.h>
#include <sys/mman.h>

#include "stores/memory/siphash.h"

#define FEWEST_SLOTS 16
/* Up to this size a table grows whatever its budget, so that its sample is of some use. */
#define FREE_SLOTS 1024
#define HUGE_PAGE_SIZE ((size_t)2 << 20)
#define MOST_SLOTS ((size_t)1 << 22)

uint64_t id_of(struct span bytes) {
    static uint64_t key[2];
    while (!key[0])
        randombytes_buf(key, sizeof key);
    uint64_t hash[2];
    siphash(1, 3, key, (const unsigned char *)bytes.data, bytes.size, hash);
    return hash[0] ?: 1;
}

/* The sample depends on an ID's low bits, so its place depends on the high ones. */
static size_t home_of(const struct id_table *table, uint64_t id) {
    return (id >> 32) & (table->size - 1);
}

static struct id_slot *probe(const struct id_table *table, uint64_t id) {
    size_t index = home_of(table, id);
    while (table->slots[index].id && table->slots[index].id != id)
        index = (index + 1) & (table->size - 1);
    return &table->slots[index];
}

static size_t charged_bytes(size_t size) {
    return size > FREE_SLOTS ? size * sizeof(struct id_slot) : 0;
}

/* Each look-up in a large table would also miss the TLB, unless its pages are huge. */
static struct id_slot *new_slots(size_t size) {
    size_t bytes = size * sizeof(struct id_slot);
    if (bytes < HUGE_PAGE_SIZE)
        return g_malloc0(bytes);
    void *slots = aligned_alloc(HUGE_PAGE_SIZE, bytes);
    if (!slots)
        g_error("out of memory");
    madvise(slots, bytes, MADV_HUGEPAGE);
    return memset(slots, 0, bytes);
}

static bool grow(struct id_table *table) {
    struct id_table old = *table;
    size_t size = MAX(2 * old.size, FEWEST_SLOTS);
    size_t more_bytes = charged_bytes(size) - charged_bytes(old.size);
    if (table->budget && (size > MOST_SLOTS || more_bytes > *table->budget))
        return false;
    if (table->budget)
        *table->budget -= more_bytes;
    table->slots = new_slots(size);
    table->size = size;
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].id)
            *probe(table, old.slots[i].id) = old.slots[i];
    g_free(old.slots);
    return true;
}

/* It starts at a free slot, so each ID that stays can only move back, to a slot that is done. */
static void halve(struct id_table *table) {
    size_t start = 0;
    while (table->slots[start].id)
        start++;
    table->halvings++;
    for (size_t i = 1; i < table->size; i++) {
        struct id_slot *from = &table->slots[(start + i) & (table->size - 1)];
        struct id_slot slot = *from;
        *from = (struct id_slot){0};
        if (slot.id && id_is_in_sample(slot.id, table->halvings))
            *probe(table, slot.id) = slot;
        else if (slot.id)
            table->count--;
    }
}

uint64_t *id_table_add(struct id_table *table, uint64_t id) {
    while (table->count >= table->size / 4 * 3 && !grow(table))
        halve(table);
    if (!id_is_in_sample(id, table->halvings))
        return NULL;
    struct id_slot *slot = probe(table, id);
    table->count += !slot->id;
    slot->id = id;
    return &slot->value;
}

uint64_t id_table_get(const struct id_table *table, uint64_t id) {
    return table->size > 0 ? probe(table, id)->value : 0;
}

void id_table_prefetch(const struct id_table *table, uint64_t id) {
    if (table->size > 0 && id_is_in_sample(id, table->halvings))
        __builtin_prefetch(&table->slots[home_of(table, id)], 1);
}

void id_table_clear(struct id_table *table) {
    if (table->budget)
        *table->budget += charged_bytes(table->size);
    g_free(table->slots);
    *table = (struct id_table){.budget = table->budget};
}
