#include "stores/file/repair.h"

#include "core/arithmetic.h"
#include "stores/file/rings.h"
#include "stores/file/slots.h"

#define EXTRA_MASK ((UINT64_C(1) << COUNTER_EXTRA_BITS) - 1)

static bool ring_agrees(const struct table_slot *slot, struct ring ring) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < ring.length; i++) {
        struct ring_entry entry = *ring_at(&ring, i);
        struct ring_entry before = i > 0 ? *ring_at(&ring, i - 1) : (struct ring_entry){0};
        if (!file_entry_fits(slot, entry) || entry.time_us < before.time_us)
            return false;
        sum += entry.value;
    }
    return ring.length > 0 && (slot->algorithm == ALGORITHM_IN_FLIGHT || sum == slot->amount);
}

static bool slot_is_sound(const struct table_slot *slot) {
    return slot->id && lg_file_slot_is_intact(slot) &&
           (!slot->has_heap_ring || algorithm_has_ring(slot->algorithm)) &&
           (slot->algorithm != ALGORITHM_QUOTA || slot->extra <= MAX_TIME / LG_SECOND);
}

/* Whether the count, the bans' end, the slots' places and the rings all agree with the slots. */
static bool segment_agrees(struct file_segment *segment) {
    uint64_t used_units[RING_UNITS / 64] = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < file_table_size(segment); i++) {
        const struct table_slot *slot = &segment->slots[i];
        if (!slot->id)
            continue;
        count++;
        if (lg_file_probe(segment, slot->id, slot->algorithm) != slot ||
            (slot->algorithm == ALGORITHM_BAN && slot_end(slot) > segment->bans_end_us))
            return false;
        if (!slot->has_heap_ring)
            continue;
        struct ring ring = lg_file_ring_of(segment, slot);
        if (!lg_file_claim_ring(used_units, segment, ring) || !ring_agrees(slot, ring))
            return false;
    }
    return count == segment->count && segment->pending_number == 0 &&
           memcmp(used_units, segment->used_units, sizeof used_units) == 0;
}

bool lg_file_segment_is_sound(struct file_segment *segment, bool was_cut_short) {
    uint32_t pending_number = segment->pending_number;
    if (segment->mark != SEGMENT_MARK || !is_table_size(segment->size) ||
        segment->is_changing > 1 || pending_number > segment->size ||
        (pending_number > 0 && !slot_is_sound(&segment->pending)))
        return false;
    for (uint32_t i = 0; i < file_table_size(segment); i++)
        if (segment->slots[i].id && i + 1 != pending_number && !slot_is_sound(&segment->slots[i]))
            return false;
    return was_cut_short || segment_agrees(segment);
}

/* Keeps the leases that could be real, in order and once each. */
static void sort_leases(const struct table_slot *slot, struct ring *ring) {
    uint32_t length = ring->length;
    uint64_t last_kept = 0;
    ring->length = 0;
    for (uint32_t i = 0; i < length; i++) {
        struct ring_entry entry = *ring_at(ring, i);
        if (file_entry_fits(slot, entry) && entry.value != last_kept) {
            ring_insert(ring, entry);
            last_kept = entry.value;
        }
    }
}

static void repair_ring(struct file_segment *segment, struct table_slot *stored) {
    struct table_slot slot = *stored;
    struct ring ring = lg_file_ring_of(segment, &slot);
    bool is_log = slot.algorithm == ALGORITHM_SLIDING_LOG;
    bool has_block = lg_file_claim_ring(segment->used_units, segment, ring);
    if (has_block && is_log && ring_agrees(&slot, ring))
        return;
    if (has_block && !is_log)
        sort_leases(&slot, &ring);
    if (has_block && !is_log && ring.length > 0) {
        slot.extra = lg_file_ring_place(segment, ring) & EXTRA_MASK;
    } else {
        if (has_block)
            lg_file_free_ring(segment, ring);
        slot.has_heap_ring = false;
        slot.extra = (uint64_t)slot_ttl(&slot) & EXTRA_MASK;
        if (!is_log)
            slot.ttl = 0;
    }
    lg_file_write_slot(segment, stored, slot);
}

void lg_file_repair(struct file_segment *segment) {
    segment->is_changing = 1;
    keep_write_order();
    if (segment->pending_number > 0)
        segment->slots[(segment->pending_number - 1) % MOST_FILE_SLOTS] = segment->pending;
    keep_write_order();
    segment->pending_number = 0;
    keep_write_order();
    lg_file_rehash(segment);

    memset(segment->used_units, 0, sizeof segment->used_units);
    segment->count = 0;
    segment->bans_end_us = 0;
    for (uint32_t i = 0; i < file_table_size(segment); i++) {
        struct table_slot *slot = &segment->slots[i];
        if (!slot->id)
            continue;
        segment->count++;
        if (slot->algorithm == ALGORITHM_BAN)
            segment->bans_end_us = longer(segment->bans_end_us, slot_end(slot));
        if (slot->has_heap_ring)
            repair_ring(segment, slot);
    }
    ASSERT(lg_file_segment_is_sound(segment, false));
    keep_write_order();
    segment->is_changing = 0;
}
