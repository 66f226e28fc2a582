#include "replay/meters.h"

#define MAX_IDLE 500000
#define LOWEST_HIGH_PEAK 10

static bool is_kept(const struct meters *meters, const struct meter *meter) {
    return meter->recent > 0 || meter_is_in_sample(meters, meter) ||
           meter->peak[ALL_IN_A_MINUTE] > meters->high_peak;
}

/* Tightens both grounds for keeping an idle meter, until each keeps at most a quarter of the most.
 */
static void choose_meters_to_keep(struct meters *meters) {
    meters->high_peak = MAX(meters->high_peak, LOWEST_HIGH_PEAK);
    for (;;) {
        size_t sampled = 0;
        size_t high = 0;
        for (guint i = 0; i < meters->items->len; i++) {
            const struct meter *meter = meter_at(meters, i);
            bool is_idle = meter->id && meter->recent == 0;
            sampled += is_idle && meter_is_in_sample(meters, meter);
            high += is_idle && meter->peak[ALL_IN_A_MINUTE] > meters->high_peak;
        }
        if (MAX(sampled, high) <= MAX_IDLE / 4)
            return;
        meters->halvings += sampled > MAX_IDLE / 4;
        meters->high_peak *= high > MAX_IDLE / 4 ? 2 : 1;
    }
}

static void forget_idle_meters(struct meters *meters) {
    choose_meters_to_keep(meters);
    id_table_clear(&meters->indexes);
    for (uint32_t i = 0; i < meters->items->len; i++) {
        struct meter *meter = meter_at(meters, i);
        if (meter->id && is_kept(meters, meter)) {
            *id_table_add(&meters->indexes, meter->id) = i + 1;
        } else if (meter->id) {
            meter->id = 0;
            meters->idle_count--;
            g_array_append_val(meters->free_indexes, i);
        }
    }
}

static uint32_t take_free_index(struct meters *meters) {
    if (!meters->items) {
        meters->items = g_array_new(FALSE, FALSE, sizeof(struct meter));
        meters->free_indexes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    }
    GArray *free_indexes = meters->free_indexes;
    if (free_indexes->len == 0)
        return g_array_set_size(meters->items, meters->items->len + 1)->len - 1;
    uint32_t index = g_array_index(free_indexes, uint32_t, free_indexes->len - 1);
    g_array_set_size(free_indexes, free_indexes->len - 1);
    return index;
}

uint32_t meters_add(struct meters *meters, uint64_t id, uint64_t parent_id) {
    if (meters->idle_count > MAX_IDLE)
        forget_idle_meters(meters);
    uint64_t *number = id_table_add(&meters->indexes, id);
    if (!*number) {
        *number = take_free_index(meters) + 1;
        *meter_at(meters, *number - 1) = (struct meter){.id = id, .parent_id = parent_id};
        meters->idle_count++;
    }
    return (uint32_t)*number - 1;
}

struct meter *meters_find(const struct meters *meters, uint64_t id) {
    uint64_t number = id_table_get(&meters->indexes, id);
    return number ? meter_at(meters, number - 1) : NULL;
}

GPtrArray *meters_list(const struct meters *meters) {
    GPtrArray *list = g_ptr_array_new();
    for (guint i = 0; meters->items && i < meters->items->len; i++)
        if (meter_at(meters, i)->id)
            g_ptr_array_add(list, meter_at(meters, i));
    return list;
}

void meters_clear(struct meters *meters) {
    g_clear_pointer(&meters->items, g_array_unref);
    g_clear_pointer(&meters->free_indexes, g_array_unref);
    id_table_clear(&meters->indexes);
}
