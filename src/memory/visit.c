#include "memory/visit.h"

#define MAX_LEASE_ROOM (UINT32_C(1) << 24)
#define MAX_EVICTIONS_FOR_ONE_RING 8

_Static_assert(MAX_LOG_ROOM > LG_MAX_LOG_COUNT + 1, "merged entries must not matter");

void lg_visit_begin(struct visit *visit, struct fingerprint fingerprint) {
    struct open_counter *open = &visit->open;
    open->fingerprint = fingerprint;
    open->spill = NULL;
    open->only_entry = (struct ring_entry){0};
    open->counter = (struct counter){.stamp_us = visit->now_us,
                                     .ring = {.entries = &open->only_entry, .room = 1}};
    visit->slot = lg_segment_find(visit->segment, fingerprint);
    if (visit->slot) {
        lg_slot_unpack(visit->slot, open);
        /* Under a slower rate it might have lasted, but no answer may depend on the sweep. */
        if (slot_has_expired(visit->slot, visit->now_us))
            open->counter.amount = open->counter.extra = open->counter.ring.length = 0;
    }
}

void lg_visit_grow_ring(struct visit *visit, float share) {
    struct open_counter *open = &visit->open;
    uint32_t room = open->counter.ring.room;
    uint32_t most =
        open->fingerprint.algorithm == ALGORITHM_SLIDING_LOG ? MAX_LOG_ROOM : MAX_LEASE_ROOM;
    budget_expect_rings(visit->budget);
    if (open->counter.ring.length < room || room >= most)
        return;
    for (int evictions = 0; !lg_ring_resize(open, room * 2, visit->budget); evictions++) {
        struct open_counter outline = {.fingerprint = open->fingerprint,
                                       .counter.stamp_us = visit->now_us};
        struct slot needy = lg_slot_pack(&outline, LG_MAX_PERIOD, share);
        if (evictions == MAX_EVICTIONS_FOR_ONE_RING ||
            !lg_segment_evict_ring(visit->segment, &needy, visit->budget, visit->now_us))
            return;
        visit->slot = lg_segment_find(visit->segment, open->fingerprint);
    }
}

static void shrink_ring(struct open_counter *open, struct budget *budget) {
    const struct ring *ring = &open->counter.ring;
    uint32_t room = ring->length <= 1 ? 1 : ring->room;
    while (room > 1 && ring->length <= room / 4)
        room /= 2;
    if (room < ring->room)
        lg_ring_resize(open, room, budget);
}

void lg_visit_save(struct visit *visit, int64_t life_us, float share) {
    if (visit->open.spill)
        shrink_ring(&visit->open, visit->budget);
    struct slot slot = lg_slot_pack(&visit->open, life_us, share);
    if (visit->slot)
        *visit->slot = slot;
    else if (life_us > 0)
        lg_segment_insert(visit->segment, &slot, visit->budget, visit->now_us);
}
