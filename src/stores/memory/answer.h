/* Answers checks from a table of slots, which may be in this process's memory or in a file. */
#pragma once

#include "stores/memory/siphash.h"
#include "stores/memory/slot.h"

/*
 * The most entries in a sliding log. Only charges and reservations can fill a log beyond its count,
 * and so reach this. The oldest entries then merge. That changes no decision, because the newer
 * entries alone exceed any valid count.
 */
#define MAX_LOG_ROOM 16384

/* One counter, from when it is read until it is written back. */
struct counter_access {
    void *table, *segment; /* of the kind that the methods work on */
    int64_t now_us;
    struct table_slot *slot; /* NULL if the client is not in the table */
    bool rewound;            /* see lg_counter_advance() */
    bool has_changed;        /* the usage or the ban has, in a way that a snapshot would show */
    struct unpacked_counter unpacked;
};

struct access_methods {
    /* Reads the counter as it was stored, or starts an empty one. The caller has set `now_us`. */
    void (*begin)(struct counter_access *access, void *table, struct fingerprint fingerprint);
    /* It is usually false, and a check then skips the lookup of a ban. */
    bool (*may_have_ban)(void *table, uint64_t id, int64_t now_us);
    /*
     * Tries to make room for one more entry in the counter's ring. If memory is short, it evicts
     * the rings of counters whose usage ratio is below `usage_ratio`. The ring may move, so the
     * caller must call `save` afterwards.
     */
    void (*grow_ring)(struct counter_access *access, float usage_ratio);
    /*
     * Whether there is memory to record this many more leases, after evicting logs if need be. The
     * counter itself does not change.
     */
    bool (*can_add_leases)(struct counter_access *access, uint64_t count);
    /* Writes the counter back, to expire after `ttl_us`. */
    void (*save)(struct counter_access *access, int64_t ttl_us, float usage_ratio);
};

/* A table in which the caller has locked the segments of all the checks to be answered. */
struct locked_table {
    const struct access_methods *methods;
    void *table;
    int64_t now_us;
};

void lg_answer_one(struct locked_table table, struct check *check);

/*
 * Answers one request's checks, which spend from all counters or from none. `may_share` is false if
 * no two are on one counter. Unless `may_pass` is set, they are judged but spend nothing.
 */
void lg_answer_all(struct locked_table table, struct check *checks, size_t count, bool may_share,
                   bool may_pass);

/* Reads the check's counter, or its ban if `rate` is lg_ban_rate, and brings it up to date. */
void lg_access_counter(struct counter_access *access, struct locked_table table,
                       const struct check *check, const struct rate *rate);

/* The time left of the client's ban, or 0. */
int64_t lg_find_ban(struct locked_table table, const struct check *check);
void lg_set_ban(struct locked_table table, const struct check *check, int64_t duration_us);

static inline void compute_fingerprint(const unsigned char hash_key[16], struct check *check) {
    const unsigned char *scope = check->scope.bytes;
    uint64_t key[] = {load_word(hash_key) ^ load_word(scope),
                      load_word(hash_key + 8) ^ load_word(scope + 8)};
    uint64_t hash[2];
    siphash(1, 3, key, check->client, check->client_size, hash);
    check->fingerprint[0] = hash[0] ? hash[0] : 1;
    check->fingerprint[1] = hash[1] >> (64 - SLOT_TAG_BITS);
}

static inline struct fingerprint fingerprint_of(const struct check *check,
                                                enum algorithm algorithm) {
    return (struct fingerprint){check->fingerprint[0], (uint32_t)check->fingerprint[1], algorithm};
}

static inline float usage_ratio_of(uint64_t used, uint64_t capacity) {
    return used < capacity ? (float)used / (float)capacity : 1.0F;
}

/* Whether take_from_slot() can answer the check, if its client has a slot and no ban. */
static inline bool is_plain_take(const struct check *check) {
    return check->operation == OPERATION_TAKE && !algorithm_has_ring(check->rate.algorithm) &&
           check->ban_us == 0 && check->cost <= check->rate.capacity;
}

static inline void take_from_slot(struct table_slot *slot, struct check *check, int64_t now_us) {
    struct counter counter = {.stamp_us = (int64_t)slot->stamp_us};
    if (!slot_has_expired(slot, now_us)) {
        counter.amount = slot->amount;
        counter.extra = slot->extra;
    }
    lg_counter_take(&counter, check, now_us);
    uint64_t capacity = check->rate.capacity;
    lg_slot_update(slot, &counter, check->verdict.reset_after_us,
                   usage_ratio_of(capacity - check->verdict.remaining, capacity));
}

/* The parts of `begin` that come before and after unpacking the counter's slot. */
static inline void access_start_empty(struct counter_access *access,
                                      struct fingerprint fingerprint) {
    struct unpacked_counter *unpacked = &access->unpacked;
    unpacked->fingerprint = fingerprint;
    unpacked->heap_ring = NULL;
    unpacked->only_entry = (struct ring_entry){0};
    unpacked->counter = (struct counter){.stamp_us = access->now_us,
                                         .ring = {.entries = &unpacked->only_entry, .room = 1}};
}

/*
 * An expired counter reads as empty, even if the limit has since been lowered so that its usage
 * would have lasted longer. Otherwise the answer would depend on whether it had been removed yet.
 */
static inline void access_empty_if_expired(struct counter_access *access) {
    struct counter *counter = &access->unpacked.counter;
    if (slot_has_expired(access->slot, access->now_us))
        counter->amount = counter->extra = counter->ring.length = 0;
}

/* A slot with the counter's priority in an eviction, as it may not be in the table yet. */
static inline struct table_slot access_stand_in(const struct counter_access *access,
                                                float usage_ratio) {
    struct unpacked_counter stand_in = {.fingerprint = access->unpacked.fingerprint,
                                        .counter.stamp_us = access->now_us,
                                        .only_entry.time_us = access->now_us};
    return lg_slot_pack(&stand_in, LG_MAX_PERIOD, usage_ratio);
}

/* The room to which a ring shrinks when it is saved. */
static inline uint32_t ring_room_to_keep(const struct ring *ring) {
    uint32_t room = ring->length <= 1 ? 1 : ring->room;
    while (room > 1 && ring->length <= room / 4)
        room /= 2;
    return room;
}
