#include "stores/memory/access.h"

#include "stores/memory/table_private.h"

#define MAX_LEASE_ROOM (UINT32_C(1) << 24)
#define MAX_EVICTIONS_FOR_ONE_RING 8
#define MAX_EVICTIONS_FOR_LEASES 256

_Static_assert(MAX_LOG_ROOM > LG_MAX_LOG_COUNT + 1, "merged entries must not matter");

static struct budget *budget_of(const struct counter_access *access) {
    return &((struct table *)access->table)->budget;
}

void lg_access_begin(struct counter_access *access, void *table, struct fingerprint fingerprint) {
    access->table = table;
    access->segment = table_segment(table, fingerprint.id);
    access_start_empty(access, fingerprint);
    access->slot = lg_segment_find(access->segment, fingerprint);
    if (access->slot) {
        lg_slot_unpack(access->slot, &access->unpacked);
        access_empty_if_expired(access);
    }
}

static bool segment_has_bans(void *table, uint64_t id, int64_t now_us) {
    return table_segment(table, id)->bans > 0;
}

/* Returns false if there is no neighbour's ring that matters less than this counter. */
static bool evict_ring(struct counter_access *access, float usage_ratio) {
    struct table_slot requester = access_stand_in(access, usage_ratio);
    if (!lg_segment_evict_ring(access->segment, &requester, budget_of(access), access->now_us))
        return false;
    /* The eviction may have moved this counter's slot. */
    access->slot = lg_segment_find(access->segment, access->unpacked.fingerprint);
    return true;
}

static bool has_memory_for_leases(struct counter_access *access, uint64_t count) {
    const struct ring *ring = &access->unpacked.counter.ring;
    if (ring->length + count > MAX_LEASE_ROOM)
        return false;
    size_t bytes = 0;
    for (uint32_t room = ring->room; room < ring->length + count; room *= 2)
        bytes += lg_ring_bytes(room * 2);
    for (int evictions = 0; bytes > 0 && budget_of(access)->spent + bytes > budget_of(access)->cap;
         evictions++)
        if (evictions == MAX_EVICTIONS_FOR_LEASES || !evict_ring(access, 1.0F))
            return false;
    return true;
}

static bool can_add_leases(struct counter_access *access, uint64_t count) {
    bool has_memory = has_memory_for_leases(access, count);
    ((struct segment *)access->segment)->unrecorded_slots += !has_memory;
    return has_memory;
}

void lg_access_grow_ring(struct counter_access *access, float usage_ratio) {
    struct unpacked_counter *unpacked = &access->unpacked;
    uint32_t room = unpacked->counter.ring.room;
    uint32_t most =
        unpacked->fingerprint.algorithm == ALGORITHM_SLIDING_LOG ? MAX_LOG_ROOM : MAX_LEASE_ROOM;
    budget_expect_rings(budget_of(access));
    if (unpacked->counter.ring.length < room || room >= most)
        return;
    for (int evictions = 0; !lg_ring_resize(unpacked, room * 2, budget_of(access)); evictions++)
        if (evictions == MAX_EVICTIONS_FOR_ONE_RING || !evict_ring(access, usage_ratio))
            return;
}

void lg_access_save(struct counter_access *access, int64_t ttl_us, float usage_ratio) {
    const struct ring *ring = &access->unpacked.counter.ring;
    if (access->unpacked.heap_ring && ring_room_to_keep(ring) < ring->room)
        lg_ring_resize(&access->unpacked, ring_room_to_keep(ring), budget_of(access));
    ((struct segment *)access->segment)->changes += access->has_changed;
    struct table_slot slot = lg_slot_pack(&access->unpacked, ttl_us, usage_ratio);
    /* No insert or removal has moved the slot since it was looked up. */
    ASSERT(access->slot == lg_segment_find(access->segment, access->unpacked.fingerprint));
    if (access->slot)
        *access->slot = slot;
    else if (ttl_us > 0)
        lg_segment_insert(access->segment, &slot, budget_of(access), access->now_us);
}

const struct access_methods lg_memory_access = {
    lg_access_begin, segment_has_bans, lg_access_grow_ring, can_add_leases, lg_access_save};
