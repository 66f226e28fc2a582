/* Entries that wait for their turn: by time, then file, then line. It starts zeroed. */
#pragma once

#include <glib.h>

#include "base/buffer.h"
#include "logs/entry.h"

struct queued {
    int64_t time_us;
    uint64_t order;
    struct log_entry *entry;
};

/* Both buffers hold struct queued. */
struct entry_queue {
    struct buffer in_order; /* nearly all come so, and need no sorting */
    struct buffer late;     /* a binary heap */
    size_t count;
    size_t bytes;
};

void queue_push(struct entry_queue *queue, struct log_entry *entry, uint64_t order);
/* For these two, it must not be empty. */
const struct queued *queue_first(const struct entry_queue *queue);
struct log_entry *queue_pop(struct entry_queue *queue);
/* Adds every entry to `entries`, in no order. */
void queue_list(const struct entry_queue *queue, GPtrArray *entries);
void queue_free(struct entry_queue *queue);
