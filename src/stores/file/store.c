#include "stores/file/store.h"

#include "stores/file/access.h"
#include "stores/file/lock.h"
#include "stores/file/slots.h"

static int64_t file_time(const struct file_store *file, struct store_call *call) {
    if (!call->has_time)
        call->time_us = steady_clock_now(file->clock);
    call->has_time = true;
    return call->time_us;
}

static struct file_segment *prepare_in_file(const struct file_table *table, struct check *check) {
    compute_fingerprint(table->hash_key, check);
    struct file_segment *segment = file_segment_of(table, check->fingerprint[0]);
    __builtin_prefetch(&segment->lock, 1);
    prefetch_home(segment->slots, file_table_size(segment), check->fingerprint[0]);
    return segment;
}

/* A fast path for lg_answer_one(). For any other check it returns false and changes nothing. */
static bool take_in_file(struct file_segment *segment, struct check *check, int64_t now_us) {
    if (!is_plain_take(check) || now_us < segment->bans_end_us)
        return false;
    struct table_slot *stored = lg_file_find(segment, fingerprint_of(check, check->rate.algorithm));
    if (!stored || !lg_file_slot_is_intact(stored))
        return false;
    struct table_slot slot = *stored;
    take_from_slot(&slot, check, now_us);
    lg_file_write_slot(segment, stored, slot);
    return true;
}

static __attribute__((noinline)) lg_status answer_if_sound(struct file_store *file,
                                                           struct file_segment *segment,
                                                           struct check *check, int64_t now_us) {
    if (!lg_file_is_sound_for(segment, check))
        return LG_ERROR_DAMAGED;
    lg_answer_one((struct locked_table){&lg_file_access, &file->table, now_us}, check);
    return LG_OK;
}

static lg_status run_one_in_file(struct file_store *file, struct store_call *call,
                                 struct check *check) {
    /* Prefetch first, so that the counter loads while the clock is read. */
    struct file_segment *segment = prepare_in_file(&file->table, check);
    int64_t now_us = file_time(file, call);
    lg_status status = lg_file_lock(segment);
    if (status != LG_OK)
        return status;
    if (!take_in_file(segment, check, now_us))
        status = answer_if_sound(file, segment, check, now_us);
    lg_file_unlock(segment);
    return status;
}

/* Adds a segment to a sorted set, and returns the set's new size. */
static size_t add_in_order(struct file_segment **set, size_t size, struct file_segment *segment) {
    size_t at = 0;
    while (at < size && set[at] < segment)
        at++;
    if (at < size && set[at] == segment)
        return size;
    for (size_t i = size; i > at; i--)
        set[i] = set[i - 1];
    set[at] = segment;
    return size + 1;
}

/* It locks the segments in ascending order, so that two requests cannot deadlock. */
static __attribute__((noinline)) lg_status run_all_in_file(struct file_store *file,
                                                           struct store_call *call) {
    ASSERT(call->count <= LG_MAX_CHECKS);
    struct file_segment *segments[LG_MAX_CHECKS];
    size_t count = 0;
    for (size_t i = 0; i < call->count; i++)
        count = add_in_order(segments, count, prepare_in_file(&file->table, &call->checks[i]));
    struct locked_table table = {&lg_file_access, &file->table, file_time(file, call)};
    lg_status status = LG_OK;
    size_t locked_count = 0;
    while (locked_count < count && (status = lg_file_lock(segments[locked_count])) == LG_OK)
        locked_count++;
    for (size_t i = 0; status == LG_OK && i < call->count; i++) {
        const struct check *check = &call->checks[i];
        if (!lg_file_is_sound_for(file_segment_of(&file->table, check->fingerprint[0]), check))
            status = LG_ERROR_DAMAGED;
    }
    if (status == LG_OK)
        lg_answer_all(table, call->checks, call->count, count < call->count, true);
    while (locked_count > 0)
        lg_file_unlock(segments[--locked_count]);
    return status;
}

__attribute__((flatten)) bool lg_file_store_run(struct store *store, struct store_call *call) {
    struct file_store *file = (struct file_store *)store;
    if (call->count > 1 && !call->is_batch) {
        call->error = run_all_in_file(file, call);
        return true;
    }
    call->error = LG_OK;
    for (size_t i = 0; i < call->count && call->error == LG_OK; i++)
        call->error = run_one_in_file(file, call, &call->checks[i]);
    return true;
}

lg_status lg_file_store_statistics(struct file_store *file, struct table_statistics *statistics) {
    *statistics = (struct table_statistics){0};
    for (uint32_t i = 0; i < file->table.segment_count; i++) {
        struct file_segment *segment = &file->table.segments[i];
        lg_status status = lg_file_lock(segment);
        if (status != LG_OK)
            return status;
        statistics->keys += segment->count;
        statistics->evictions += segment->evictions;
        statistics->repairs += segment->repairs;
        statistics->bytes += file_table_size(segment) * sizeof(struct table_slot);
        for (uint32_t word = 0; word < RING_UNITS / 64; word++)
            statistics->bytes += (size_t)__builtin_popcountll(segment->used_units[word]) *
                                 ENTRIES_IN_A_UNIT * sizeof(struct ring_entry);
        lg_file_unlock(segment);
    }
    return LG_OK;
}
