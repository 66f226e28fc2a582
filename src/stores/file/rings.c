#include "stores/file/rings.h"

#include "core/arithmetic.h"

/*
 * A slot's `extra` holds three numbers of this many bits: the block, and the ring's `first` and
 * `length`. Blocks are numbered like the nodes of a binary heap: 1 would be the whole area, 2 and 3
 * are its halves, and so on. One number thus gives both the size and the position.
 */
#define PLACE_BITS 15
#define PLACE_MASK ((UINT32_C(1) << PLACE_BITS) - 1)
#define NO_UNIT RING_UNITS

_Static_assert(2 * RING_UNITS - 1 <= PLACE_MASK && MAX_LOG_ROOM <= PLACE_MASK, "the numbers fit");

static uint32_t first_unit(const struct file_segment *segment, struct ring ring) {
    return (uint32_t)(ring.entries - segment->entries) / ENTRIES_IN_A_UNIT;
}

struct ring lg_file_ring_of(struct file_segment *segment, const struct table_slot *slot) {
    uint64_t place = slot->extra;
    uint32_t block = (uint32_t)longer((int64_t)(place & PLACE_MASK), 2);
    uint32_t blocks = UINT32_C(1) << (31 - __builtin_clz(block));
    uint32_t room = RING_UNITS * ENTRIES_IN_A_UNIT / blocks;
    return (struct ring){.entries = segment->entries + (size_t)(block - blocks) * room,
                         .room = room,
                         .first = (uint32_t)(place >> PLACE_BITS) & (room - 1),
                         .length = (uint32_t)smaller(place >> 2 * PLACE_BITS, room)};
}

uint64_t lg_file_ring_place(const struct file_segment *segment, struct ring ring) {
    uint32_t block = (RING_UNITS + first_unit(segment, ring)) * ENTRIES_IN_A_UNIT / ring.room;
    return block | (uint64_t)ring.first << PLACE_BITS | (uint64_t)ring.length << 2 * PLACE_BITS;
}

/* The bits of a block in each word of the map that it touches. */
static uint64_t block_bits(uint32_t first, uint32_t units) {
    return units >= 64 ? UINT64_MAX : ((UINT64_C(1) << units) - 1) << first % 64;
}

static bool block_is_free(const uint64_t *used_units, uint32_t first, uint32_t units) {
    for (uint32_t unit = first; unit < first + units; unit += 64)
        if (used_units[unit / 64] & block_bits(first, units))
            return false;
    return true;
}

/* It takes the lowest, which keeps the small rings together and leaves space for large ones. */
static uint32_t find_free_block(const uint64_t *used_units, uint32_t units) {
    if (units >= 64) {
        uint32_t first = 0;
        while (first < NO_UNIT && !block_is_free(used_units, first, units))
            first += units;
        return first;
    }
    uint64_t block_starts = UINT64_MAX / block_bits(0, units);
    for (uint32_t word = 0; word < RING_UNITS / 64; word++) {
        uint64_t free_runs = ~used_units[word];
        for (uint32_t run = 1; free_runs && run < units; run *= 2)
            free_runs &= free_runs >> run;
        if (free_runs & block_starts)
            return word * 64 + (uint32_t)__builtin_ctzll(free_runs & block_starts);
    }
    return NO_UNIT;
}

bool lg_file_claim_ring(uint64_t *used_units, const struct file_segment *segment,
                        struct ring ring) {
    uint32_t first = first_unit(segment, ring);
    uint32_t units = ring.room / ENTRIES_IN_A_UNIT;
    if (!block_is_free(used_units, first, units))
        return false;
    for (uint32_t unit = first; unit < first + units; unit += 64)
        used_units[unit / 64] |= block_bits(first, units);
    return true;
}

bool lg_file_has_space_for_ring(const struct file_segment *segment, uint32_t room) {
    return find_free_block(segment->used_units, room / ENTRIES_IN_A_UNIT) != NO_UNIT;
}

struct ring lg_file_new_ring(struct file_segment *segment, uint32_t room) {
    uint32_t first = find_free_block(segment->used_units, room / ENTRIES_IN_A_UNIT);
    if (first == NO_UNIT)
        return (struct ring){0};
    struct ring ring = {segment->entries + (size_t)first * ENTRIES_IN_A_UNIT, room, 0, 0};
    lg_file_claim_ring(segment->used_units, segment, ring);
    return ring;
}

void lg_file_free_ring(struct file_segment *segment, struct ring ring) {
    uint32_t first = first_unit(segment, ring);
    uint32_t units = ring.room / ENTRIES_IN_A_UNIT;
    for (uint32_t unit = first; unit < first + units; unit += 64)
        segment->used_units[unit / 64] &= ~block_bits(first, units);
}
