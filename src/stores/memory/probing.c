#include "stores/memory/probing.h"

/* How many slots an eviction compares. */
#define USUAL_SAMPLE 16
#define LARGEST_SAMPLE 512

/* The sample starts at the new counter's home slot, which keeps the segment evenly filled. */
struct victim lg_find_victim(struct table_slot *slots, uint32_t size,
                             const struct table_slot *newcomer, bool rings_only, int64_t now_us) {
    float good_enough = lg_slot_priority(newcomer, now_us);
    struct victim victim = {0};
    uint32_t compared = 0;
    uint32_t index = segment_home(newcomer->id, size);
    for (uint32_t step = 0; step < LARGEST_SAMPLE && step < size; step++) {
        struct table_slot *slot = &slots[index];
        index = next_index(index, size);
        if (!slot->id || (rings_only && (!slot->has_heap_ring || slot->id == newcomer->id)))
            continue;
        float priority = lg_slot_priority(slot, now_us);
        /* On a tie the oldest is evicted, so that a client who has just arrived stays limited. */
        if (!victim.slot || priority < victim.priority ||
            (priority == victim.priority && slot->stamp_us < victim.slot->stamp_us))
            victim = (struct victim){slot, priority};
        if (priority < 0 || (++compared >= USUAL_SAMPLE && victim.priority <= good_enough))
            break;
    }
    return victim;
}
