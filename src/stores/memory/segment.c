/*
 * How a segment makes room, and what that promises.
 *
 * A segment is full at 86% of its slots. An insert into a full segment first purges it, which
 * removes every expired counter, and then grows it if the memory cap allows. At the cap every new
 * client finds the segment full, and a purge for each would let a flood of new keys use up the
 * processor. So at the cap a purge runs only when the last one is a second old, or after one insert
 * for every 32 slots. A purge leaves counters that expired in the last second, because a thread
 * that read the clock a moment earlier may still ask for them. Together this gives the promise: no
 * live counter is evicted while its segment holds one that expired more than two seconds ago. (A
 * segment above 1 MiB, which needs a cap above 1 GiB, is purged once in as many seconds as it has
 * MiB.)
 *
 * If the segment is still full, the insert evicts one counter. It compares the 16 counters that
 * follow the new one's home slot, and up to 512 while all of them matter more than the new one, and
 * evicts the one that matters least: an expired counter, or else the one that has used the smallest
 * share of its limit. Bans and in-flight slots go last. The choice is the best of a sample, not of
 * the whole table. That is safe against a flood of one-time keys, because each has used little of
 * its limit, so they evict each other and not the clients who are near theirs. The hash key is
 * secret, so nobody can aim such keys at one client's neighbourhood.
 *
 * The promise is about inserts. A ring that needs to grow at the cap does not purge the segment. It
 * samples the neighbours that have rings in the same way, and evicts one only if that matters less
 * than its own counter.
 */
#include "stores/memory/segment.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/arithmetic.h"

/*
 * Load factors: when a segment grows, what a resize aims for, and when it shrinks. A slot takes 32
 * bytes, so the load must stay above two thirds for a key to cost under 48.
 */
#define FULL_PERCENT 86
#define REBUILT_PERCENT 72
#define SPARSE_PERCENT 25
#define PURGE_SLOTS_PER_INSERT 32
#define PURGE_BYTES_PER_SECOND ((size_t)1 << 20)

static bool fuller_than(const struct segment *segment, uint32_t percent) {
    return (uint64_t)segment->count * 100 > (uint64_t)segment->size * percent;
}

struct table_slot *lg_segment_find(const struct segment *segment, struct fingerprint fingerprint) {
    struct table_slot *slots = segment->slots;
    uint32_t size = segment->size;
    for (uint32_t i = segment_home(fingerprint.id, size); slots[i].id; i = next_index(i, size))
        if (slots[i].id == fingerprint.id && slots[i].tag == fingerprint.tag &&
            slots[i].algorithm == fingerprint.algorithm)
            return &slots[i];
    return NULL;
}

static void insert_slot(struct table_slot *slots, uint32_t size, const struct table_slot *slot) {
    uint32_t i = segment_home(slot->id, size);
    while (slots[i].id)
        i = next_index(i, size);
    slots[i] = *slot;
}

static void remove_slot(struct segment *segment, struct table_slot *slot) {
    struct table_slot *slots = segment->slots;
    uint32_t size = segment->size;
    ASSERT(slot->id && segment->count > 0);
    ASSERT(slot->algorithm != ALGORITHM_BAN || segment->bans > 0);
    segment->count--;
    segment->bans -= slot->algorithm == ALGORITHM_BAN;
    /* Move later slots back into the gap, since a search stops at the first free slot. */
    uint32_t gap = (uint32_t)(slot - slots);
    for (uint32_t i = next_index(gap, size); slots[i].id; i = next_index(i, size)) {
        if (may_move_back(slots[i].id, i, gap, size)) {
            slots[gap] = slots[i];
            gap = i;
        }
    }
    slots[gap].id = 0;
}

/* Removes a counter and frees its ring. That counts as an eviction unless it had expired. */
static void discard_slot(struct segment *segment, struct table_slot *slot, struct budget *budget,
                         int64_t now_us) {
    segment->evictions += !slot_has_expired(slot, now_us);
    lg_slot_release(slot, budget);
    remove_slot(segment, slot);
}

/* Examines up to `steps` slots from `index`, and returns the index at which it stopped. */
static uint32_t drop_expired(struct segment *segment, uint32_t index, uint32_t steps,
                             struct budget *budget, int64_t now_us) {
    struct table_slot *slots = segment->slots;
    uint32_t size = segment->size;
    for (; steps > 0 && index < size; steps--) {
        if (slots[index].id && slot_may_be_removed(&slots[index], now_us))
            discard_slot(segment, &slots[index], budget, now_us);
        else
            index++;
    }
    return index;
}

static size_t bytes_of(const struct segment *segment) {
    return segment->size * sizeof(struct table_slot);
}

static size_t bytes_when_rebuilt(const struct segment *segment, const struct budget *budget) {
    size_t bytes = (size_t)segment->count * 100 / REBUILT_PERCENT * sizeof(struct table_slot);
    return (bytes / budget->page_size + 1) * budget->page_size;
}

static void unmap_slots(struct segment *segment, struct budget *budget) {
    munmap(segment->slots, bytes_of(segment));
    budget->spent_on_slots -= bytes_of(segment);
    budget_return(budget, bytes_of(segment));
}

/*
 * Resizes the slot array to REBUILT_PERCENT full. It uses mmap(), because a series of ever larger
 * arrays would fragment the heap.
 */
static bool rebuild(struct segment *segment, struct budget *budget) {
    size_t bytes = bytes_when_rebuilt(segment, budget);
    if (!budget_spend(budget, bytes, false))
        return false;
    struct table_slot *slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (slots == MAP_FAILED) {
        budget_return(budget, bytes);
        return false;
    }
    budget->spent_on_slots += bytes;
    uint32_t size = (uint32_t)(bytes / sizeof *slots);
    ASSERT(segment->count < size);
    const struct table_slot *old = segment->slots;
    for (const struct table_slot *end = old + segment->size; old < end; old++)
        if (old->id)
            insert_slot(slots, size, old);
    unmap_slots(segment, budget);
    segment->slots = slots;
    segment->size = size;
    segment->sweep_cursor = 0;
    return true;
}

/* For assertions: the counts are right, and every slot can be found and has no duplicate. */
static bool is_consistent(const struct segment *segment) {
    const struct table_slot *slots = segment->slots;
    uint32_t count = 0;
    uint32_t bans = 0;
    for (const struct table_slot *slot = slots; slot < slots + segment->size; slot++) {
        if (!slot->id)
            continue;
        count++;
        bans += slot->algorithm == ALGORITHM_BAN;
        if (lg_segment_find(segment, (struct fingerprint){slot->id, slot->tag, slot->algorithm}) !=
            slot)
            return false;
    }
    return count == segment->count && bans == segment->bans;
}

static bool purge_is_due(const struct segment *segment, int64_t now_us) {
    int64_t interval_us = (int64_t)divide_up(bytes_of(segment), PURGE_BYTES_PER_SECOND) * LG_SECOND;
    /* The difference is absolute, because a caller's own clock can go back. */
    return segment->inserts_since_purge >= segment->size / PURGE_SLOTS_PER_INSERT ||
           llabs(now_us - segment->purged_at_us) >= interval_us;
}

static bool make_room(struct segment *segment, struct budget *budget, int64_t now_us) {
    size_t bytes = bytes_when_rebuilt(segment, budget);
    bool may_grow = budget_has_room_for_slots(budget, bytes - bytes_of(segment)) &&
                    budget->spent + bytes <= budget_ceiling(budget, false);
    segment->inserts_since_purge++;
    if (!may_grow && !purge_is_due(segment, now_us))
        return false;
    segment->inserts_since_purge = 0;
    segment->purged_at_us = now_us;
    drop_expired(segment, 0, UINT32_MAX, budget, now_us);
    if (may_grow && fuller_than(segment, REBUILT_PERCENT))
        rebuild(segment, budget);
    ASSERT(is_consistent(segment));
    return !fuller_than(segment, FULL_PERCENT);
}

void lg_segment_insert(struct segment *segment, const struct table_slot *slot,
                       struct budget *budget, int64_t now_us) {
    if (fuller_than(segment, FULL_PERCENT) && !make_room(segment, budget, now_us)) {
        struct table_slot *victim =
            lg_find_victim(segment->slots, segment->size, slot, false, now_us).slot;
        if (victim)
            discard_slot(segment, victim, budget, now_us);
    }
    /* A search ends at a free slot, so one must remain. */
    ASSERT(slot->id && segment->count + 1 < segment->size);
    ASSERT(!lg_segment_find(segment, (struct fingerprint){slot->id, slot->tag, slot->algorithm}));
    insert_slot(segment->slots, segment->size, slot);
    segment->count++;
    segment->bans += slot->algorithm == ALGORITHM_BAN;
}

bool lg_segment_evict_ring(struct segment *segment, const struct table_slot *requester,
                           struct budget *budget, int64_t now_us) {
    struct victim victim = lg_find_victim(segment->slots, segment->size, requester, true, now_us);
    if (!victim.slot || victim.priority >= lg_slot_priority(requester, now_us))
        return false;
    discard_slot(segment, victim.slot, budget, now_us);
    return true;
}

bool lg_segment_sweep(struct segment *segment, uint32_t steps, struct budget *budget,
                      int64_t now_us) {
    if (segment->count > 0) {
        segment->sweep_cursor = drop_expired(segment, segment->sweep_cursor, steps, budget, now_us);
        if (segment->sweep_cursor < segment->size)
            return false;
    }
    segment->sweep_cursor = 0;
    if (!fuller_than(segment, SPARSE_PERCENT) && bytes_of(segment) > budget->page_size)
        rebuild(segment, budget);
    return true;
}

void lg_segment_free(struct segment *segment, struct budget *budget) {
    ASSERT(segment->count == 0 || is_consistent(segment));
    const struct table_slot *slots = segment->slots;
    for (uint32_t i = 0; segment->count > 0 && i < segment->size; i++)
        if (slots[i].id)
            lg_slot_release(&slots[i], budget);
    unmap_slots(segment, budget);
}
