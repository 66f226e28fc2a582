#include "logs/queue.h"

#include <glib.h>

static bool is_before(const struct queued *a, const struct queued *b) {
    return (a->time_us < b->time_us) | ((a->time_us == b->time_us) & (a->order < b->order));
}

static void place_upwards(struct entry_queue *queue, size_t at, struct queued item) {
    for (; at > 0 && is_before(&item, &queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = item;
}

void queue_push(struct entry_queue *queue, struct log_entry *entry, uint64_t order) {
    if (queue->count == queue->room) {
        queue->room = MAX(queue->room * 2, 1024);
        queue->items = g_renew(struct queued, queue->items, queue->room);
    }
    queue->bytes += entry_size(entry);
    place_upwards(queue, queue->count++, (struct queued){entry->time_us, order, entry});
}

/* The last item is nearly always the latest, so the gap goes right down before that fills it. */
struct log_entry *queue_pop(struct entry_queue *queue) {
    struct queued *items = queue->items;
    struct log_entry *first = items->entry;
    size_t gap = 0;
    queue->count--;
    for (size_t child; (child = 2 * gap + 1) < queue->count; gap = child) {
        child += is_before(&items[child + 1], &items[child]);
        items[gap] = items[child];
    }
    if (gap < queue->count)
        place_upwards(queue, gap, items[queue->count]);
    queue->bytes -= entry_size(first);
    return first;
}

void queue_free(struct entry_queue *queue) {
    for (size_t i = 0; i < queue->count; i++)
        g_free(queue->items[i].entry);
    g_free(queue->items);
}
