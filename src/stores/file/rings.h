/*
 * The rings of one segment of a file. A slot says where its ring is, and `used_units` only repeats
 * what the slots say, so a repair can work it out again. The caller holds the segment's lock.
 */
#pragma once

#include "stores/file/layout.h"

/* The ring of a slot with `has_heap_ring`. It lies within the segment whatever the slot holds. */
struct ring lg_file_ring_of(struct file_segment *segment, const struct table_slot *slot);

/* The `extra` of a slot that has this ring. */
uint64_t lg_file_ring_place(const struct file_segment *segment, struct ring ring);

/* An empty ring with this room, from 2 to MAX_LOG_ROOM. It has no `entries` if there is no space.
 */
struct ring lg_file_new_ring(struct file_segment *segment, uint32_t room);
bool lg_file_has_space_for_ring(const struct file_segment *segment, uint32_t room);
void lg_file_free_ring(struct file_segment *segment, struct ring ring);

/* Marks the ring's block in a map like `used_units`. Returns false if some of it was marked. */
bool lg_file_claim_ring(uint64_t *used_units, const struct file_segment *segment, struct ring ring);
