/*
 * A counter as a table stores it: 32 bytes, with a fingerprint instead of the client's key. The
 * file store keeps these bytes on disk, so they are a format, which docs/store-file.md describes.
 */
#pragma once

#include "core/counter.h"
#include "stores/memory/budget.h"

#define SLOT_TAG_BITS 19
#define SLOT_STAMP_BITS 53
#define SLOT_RATIO_BITS 11
#define SLOT_TTL_BITS 20
#define SLOT_TTL_FRACTION_BITS 14

struct fingerprint {
    uint64_t id; /* never 0, which marks a free slot */
    uint32_t tag;
    enum algorithm algorithm; /* a client's ban and its counter differ only in this */
};

/*
 * `ttl` and `usage_ratio` let the table expire and evict a counter without knowing its limit. Both
 * are small floating-point numbers, which slot.c encodes.
 */
struct table_slot {
    uint64_t id;

    uint64_t stamp_us : SLOT_STAMP_BITS;
    uint64_t usage_ratio : SLOT_RATIO_BITS; /* usage divided by capacity, at the stamp */

    uint64_t amount : COUNTER_AMOUNT_BITS;
    uint64_t ttl : SLOT_TTL_BITS; /* from the stamp until the usage is 0, rounded up */
    uint64_t algorithm : 3;
    uint64_t has_heap_ring : 1; /* if set, `amount` and `extra` hold the heap ring's address */

    uint64_t extra : COUNTER_EXTRA_BITS;
    uint64_t tag : SLOT_TAG_BITS;
};

_Static_assert(sizeof(struct table_slot) == 32, "two slots fill a cache line");

/*
 * The memory of a ring with two entries or more. A single entry is stored in the slot itself:
 * `amount` is its value, and `extra` the time from the stamp until it expires.
 */
struct heap_ring {
    uint64_t amount;
    struct ring ring;
    struct ring_entry entries[];
};

/*
 * A counter in the form that src/core works on. Its ring may point to `only_entry`, so the struct
 * must not be copied.
 */
struct unpacked_counter {
    struct fingerprint fingerprint;
    struct counter counter;
    struct heap_ring *heap_ring;
    struct ring_entry only_entry;
};

static inline int64_t slot_ttl(const struct table_slot *slot) {
    uint64_t ttl = slot->ttl;
    return (int64_t)((ttl & ((1U << SLOT_TTL_FRACTION_BITS) - 1))
                     << (ttl >> SLOT_TTL_FRACTION_BITS));
}

static inline bool slot_has_expired(const struct table_slot *slot, int64_t now_us) {
    return slot->ttl == 0 || now_us - (int64_t)slot->stamp_us >= slot_ttl(slot);
}

static inline int64_t slot_end(const struct table_slot *slot) {
    return (int64_t)slot->stamp_us + slot_ttl(slot);
}

/* A thread that read the clock a moment earlier must still find its counter. */
static inline bool slot_may_be_removed(const struct table_slot *slot, int64_t now_us) {
    return slot_end(slot) <= now_us - CLOCK_TOLERANCE;
}

/* Fills in `unpacked` from the slot. The caller has set its fingerprint. */
void lg_slot_unpack(const struct table_slot *slot, struct unpacked_counter *unpacked);

struct table_slot lg_slot_pack(const struct unpacked_counter *unpacked, int64_t ttl_us,
                               float usage_ratio);

/* Overwrites a slot's numbers, and keeps its fingerprint. It does not handle rings. */
void lg_slot_update(struct table_slot *slot, const struct counter *counter, int64_t ttl_us,
                    float usage_ratio);

float lg_slot_usage_ratio(const struct table_slot *slot);

/*
 * The slot with the lowest priority is evicted first. It is -1 for an expired counter, 2 for bans
 * and leases, and otherwise the usage ratio, from 0 to 1.
 */
float lg_slot_priority(const struct table_slot *slot, int64_t now_us);

/* Frees the slot's heap ring, if it has one. */
void lg_slot_release(const struct table_slot *slot, struct budget *budget);

/* What a ring with room for two entries or more takes from the budget. */
size_t lg_ring_bytes(uint32_t room);

/*
 * Moves the ring to memory for `room` entries, or returns false and changes nothing. The old memory
 * is freed, so the caller must overwrite the counter's slot without calling lg_slot_release().
 */
bool lg_ring_resize(struct unpacked_counter *unpacked, uint32_t room, struct budget *budget);
