#include "stores/file/access.h"

#include "stores/file/repair.h"
#include "stores/file/rings.h"
#include "stores/file/slots.h"

#define EVICTIONS_FOR_A_LOG 8
#define EVICTIONS_FOR_LEASES 256

static bool counter_is_sound(struct file_segment *segment, uint64_t id, enum algorithm algorithm) {
    const struct table_slot *slot = lg_file_probe(segment, id, algorithm);
    if (!slot || !slot->id)
        return slot != NULL;
    if (!lg_file_slot_is_intact(slot))
        return false;
    if (!slot->has_heap_ring)
        return true;
    /* Opening the file has checked every entry, which would take too long here. */
    struct ring ring = lg_file_ring_of(segment, slot);
    return ring.length > 0 && file_entry_fits(slot, *ring_at(&ring, 0)) &&
           file_entry_fits(slot, *ring_at(&ring, ring.length - 1));
}

bool lg_file_is_sound_for(struct file_segment *segment, const struct check *check) {
    return counter_is_sound(segment, check->fingerprint[0], check->rate.algorithm) &&
           (segment->bans_end_us == 0 ||
            counter_is_sound(segment, check->fingerprint[0], ALGORITHM_BAN));
}

static void begin_in_file(struct counter_access *access, void *table,
                          struct fingerprint fingerprint) {
    access->table = table;
    access->segment = file_segment_of(table, fingerprint.id);
    access_start_empty(access, fingerprint);
    access->slot = lg_file_find(access->segment, fingerprint);
    if (!access->slot)
        return;
    struct table_slot slot = *access->slot;
    if (slot.has_heap_ring)
        access->unpacked.counter = (struct counter){(int64_t)slot.stamp_us, slot.amount, 0,
                                                    lg_file_ring_of(access->segment, &slot)};
    else
        lg_slot_unpack(&slot, &access->unpacked);
    access_empty_if_expired(access);
}

static bool file_may_have_ban(void *table, uint64_t id, int64_t now_us) {
    return now_us < file_segment_of(table, id)->bans_end_us;
}

/* Returns false, and changes nothing, if there is no space. */
static bool move_ring(struct counter_access *access, uint32_t room) {
    struct ring *ring = &access->unpacked.counter.ring;
    struct ring moved = room > 1 ? lg_file_new_ring(access->segment, room)
                                 : (struct ring){&access->unpacked.only_entry, 1, 0, 0};
    if (!moved.entries)
        return false;
    for (; moved.length < ring->length; moved.length++)
        moved.entries[moved.length] = *ring_at(ring, moved.length);
    if (ring->room > 1)
        lg_file_free_ring(access->segment, *ring);
    *ring = moved;
    return true;
}

/* Frees the rings of expired counters, and then of neighbours that matter less than this one. */
static bool make_space_for_ring(struct counter_access *access, uint32_t room, float usage_ratio) {
    struct file_segment *segment = access->segment;
    if (lg_file_has_space_for_ring(segment, room))
        return true;
    struct table_slot requester = access_stand_in(access, usage_ratio);
    /* A counter that is being changed must not be purged, or its ring would be freed twice. */
    if (!access->slot || !slot_may_be_removed(access->slot, access->now_us))
        lg_file_purge_if_due(segment, access->now_us);
    int left =
        requester.algorithm == ALGORITHM_IN_FLIGHT ? EVICTIONS_FOR_LEASES : EVICTIONS_FOR_A_LOG;
    for (; left > 0 && !lg_file_has_space_for_ring(segment, room); left--) {
        struct victim victim = lg_find_victim(segment->slots, file_table_size(segment), &requester,
                                              true, access->now_us);
        if (!victim.slot || victim.priority >= lg_slot_priority(&requester, access->now_us))
            break;
        lg_file_discard(segment, victim.slot, access->now_us);
    }
    access->slot = lg_file_find(segment, access->unpacked.fingerprint);
    return lg_file_has_space_for_ring(segment, room);
}

static void grow_ring_in_file(struct counter_access *access, float usage_ratio) {
    const struct ring *ring = &access->unpacked.counter.ring;
    if (ring->length == ring->room && ring->room < MAX_LOG_ROOM &&
        !move_ring(access, ring->room * 2) &&
        make_space_for_ring(access, ring->room * 2, usage_ratio))
        move_ring(access, ring->room * 2);
}

static bool file_can_add_leases(struct counter_access *access, uint64_t count) {
    const struct ring *ring = &access->unpacked.counter.ring;
    if (ring->length + count > MAX_LOG_ROOM)
        return false;
    uint32_t room = ring->room;
    while (room < ring->length + count)
        room *= 2;
    return room == ring->room || make_space_for_ring(access, room, 1.0F);
}

static struct table_slot pack_for_file(struct counter_access *access, int64_t ttl_us,
                                       float usage_ratio) {
    const struct unpacked_counter *unpacked = &access->unpacked;
    const struct ring *ring = &unpacked->counter.ring;
    if (ring_room_to_keep(ring) < ring->room)
        move_ring(access, ring_room_to_keep(ring));
    if (ring->room == 1)
        return lg_slot_pack(unpacked, ttl_us, usage_ratio);
    struct table_slot slot = {.id = unpacked->fingerprint.id,
                              .algorithm = unpacked->fingerprint.algorithm,
                              .has_heap_ring = true};
    struct counter counter = unpacked->counter;
    counter.extra = lg_file_ring_place(access->segment, *ring);
    lg_slot_update(&slot, &counter, ttl_us, usage_ratio);
    return slot;
}

static void save_in_file(struct counter_access *access, int64_t ttl_us, float usage_ratio) {
    struct file_segment *segment = access->segment;
    struct table_slot slot = pack_for_file(access, ttl_us, usage_ratio);
    if (slot.algorithm == ALGORITHM_BAN && slot_end(&slot) > segment->bans_end_us)
        segment->bans_end_us = slot_end(&slot);
    if (access->slot)
        lg_file_write_slot(segment, access->slot, slot);
    else if (ttl_us > 0)
        lg_file_insert(segment, slot, access->now_us);
}

const struct access_methods lg_file_access = {begin_in_file, file_may_have_ban, grow_ring_in_file,
                                              file_can_add_leases, save_in_file};
