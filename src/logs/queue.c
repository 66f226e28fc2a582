#include "logs/queue.h"

static struct queued *items_of(const struct buffer *buffer) {
    return (struct queued *)(void *)(buffer->data + buffer->start);
}

static size_t count_of(const struct buffer *buffer) {
    return buffer_size(buffer) / sizeof(struct queued);
}

static bool is_before(const struct queued *a, const struct queued *b) {
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->order < b->order;
}

static void sift_up(struct queued *heap, size_t at, struct queued item) {
    for (; at > 0 && is_before(&item, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

void queue_push(struct entry_queue *queue, struct log_entry *entry, uint64_t order) {
    struct queued item = {entry->time_us, order, entry};
    size_t count = count_of(&queue->in_order);
    bool is_out_of_order = count > 0 && is_before(&item, &items_of(&queue->in_order)[count - 1]);
    struct buffer *buffer = is_out_of_order ? &queue->out_of_order : &queue->in_order;
    /* Keep half of a full buffer free, or nearly every push would move all items to the front. */
    if (buffer->room - buffer->end < sizeof item)
        buffer_grow(buffer, buffer_size(buffer) + sizeof item);
    buffer_add(buffer, (struct span){(const char *)&item, sizeof item});
    if (is_out_of_order)
        sift_up(items_of(buffer), count_of(buffer) - 1, item);
    queue->count++;
    queue->bytes += entry->size;
}

/*
 * An item goes into the heap only if `in_order` holds a later one, which leaves the queue after it.
 * So `in_order` is empty only when the whole queue is.
 */
const struct queued *queue_first(const struct entry_queue *queue) {
    ASSERT(queue->count == count_of(&queue->in_order) + count_of(&queue->out_of_order));
    ASSERT(count_of(&queue->in_order) > 0);
    const struct queued *first = items_of(&queue->in_order);
    return count_of(&queue->out_of_order) > 0 && is_before(items_of(&queue->out_of_order), first)
               ? items_of(&queue->out_of_order)
               : first;
}

static void pop_heap(struct buffer *buffer) {
    struct queued *heap = items_of(buffer);
    size_t last = count_of(buffer) - 1;
    size_t gap = 0;
    for (size_t child; (child = 2 * gap + 1) < last; gap = child) {
        child += child + 1 < last && is_before(&heap[child + 1], &heap[child]);
        heap[gap] = heap[child];
    }
    if (gap < last)
        sift_up(heap, gap, heap[last]);
    buffer_truncate(buffer, last * sizeof *heap);
}

struct log_entry *queue_pop(struct entry_queue *queue) {
    const struct queued *first = queue_first(queue);
    struct log_entry *entry = first->entry;
    if (first == items_of(&queue->in_order))
        buffer_consume(&queue->in_order, sizeof *first);
    else
        pop_heap(&queue->out_of_order);
    queue->count--;
    queue->bytes -= entry->size;
    /* Prefetch the next entry, which has been queued for so long that it has left the CPU cache. */
    for (size_t line = 0; line < 5 && buffer_size(&queue->in_order) > 0; line++)
        __builtin_prefetch((char *)items_of(&queue->in_order)->entry + 64 * line);
    return entry;
}

void queue_list(const struct entry_queue *queue, GPtrArray *entries) {
    for (size_t i = 0; i < count_of(&queue->in_order); i++)
        g_ptr_array_add(entries, items_of(&queue->in_order)[i].entry);
    for (size_t i = 0; i < count_of(&queue->out_of_order); i++)
        g_ptr_array_add(entries, items_of(&queue->out_of_order)[i].entry);
}

void queue_free(struct entry_queue *queue) {
    while (queue->count > 0)
        g_free(queue_pop(queue));
    buffer_free(&queue->in_order);
    buffer_free(&queue->out_of_order);
}
