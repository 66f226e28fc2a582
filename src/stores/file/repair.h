/*
 * Tells damage from a change that was cut short, and finishes such a change.
 *
 * A process sets its segment's `is_changing` while it holds the lock. If it is killed, the kernel
 * passes the lock on, and the next holder finds the flag and repairs the segment. Three rules make
 * that possible without loss:
 *
 * - A slot is first written to `pending`, so a half-written one can be finished.
 * - A slot that moves is written to its new place before its old place is used again. So no counter
 *   is ever absent, though one may be out of place or there twice.
 * - A ring's entries change in place, but only for the client of the call. If a log's entries do
 *   not agree with its slot, they become one entry with the slot's usage. It lasts as long as the
 *   newest did, so the client may be refused early but never gets too much.
 *
 * Everything else in a segment follows from its slots. A repair obeys the same rules, so it too may
 * be killed. After a power cut the file's pages may be of different ages, which needs the same
 * repair. A slot never spans two pages, so one with a wrong checksum is always damage.
 */
#pragma once

#include "stores/file/layout.h"

/* It writes nothing. With `was_cut_short`, it accepts whatever lg_file_repair() can mend. */
bool lg_file_segment_is_sound(struct file_segment *segment, bool was_cut_short);

void lg_file_repair(struct file_segment *segment);

/* Whether the slot's ring could have this entry. */
static inline bool file_entry_fits(const struct table_slot *slot, struct ring_entry entry) {
    uint64_t most = slot->algorithm == ALGORITHM_IN_FLIGHT ? MAX_LEASE : slot->amount;
    return entry.time_us > (int64_t)slot->stamp_us && entry.time_us <= slot_end(slot) &&
           entry.value > 0 && entry.value <= most;
}
