/* Entries that wait for their turn: by time, then file, then line. It starts zeroed. */
#pragma once

#include "logs/entry.h"

struct queued {
    int64_t time_us;
    uint64_t order;
    struct log_entry *entry;
};

struct entry_queue {
    struct queued *items; /* a binary heap */
    size_t count;
    size_t room;
    size_t bytes;
};

void queue_push(struct entry_queue *queue, struct log_entry *entry, uint64_t order);
struct log_entry *queue_pop(struct entry_queue *queue);
void queue_free(struct entry_queue *queue);
