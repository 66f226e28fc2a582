/*
 * Meters count the requests of one client, network or client of an endpoint, exactly. To bound its
 * memory, a set of them forgets idle meters, but for a random sample and those with high peaks.
 */
#pragma once

#include <glib.h>

#include "replay/id_table.h"

/*
 * The rates that are measured. A page is any request that is not for an asset (a style sheet,
 * script, image, font or video), because browsers fetch assets in bursts.
 */
enum measure {
    ALL_IN_10_SECONDS,
    ALL_IN_A_MINUTE,
    ALL_IN_5_MINUTES,
    PAGES_IN_A_MINUTE,
    PAGES_IN_5_MINUTES,
    MEASURES
};

struct meter {
    uint64_t id;        /* 0 if the meter is free */
    uint64_t parent_id; /* a client's network, or the client of an endpoint; 0 if there is none */
    uint32_t current[MEASURES], peak[MEASURES];
    uint32_t requests;
    uint32_t
        recent; /* the requests that traffic.c has yet to subtract, which keep it in its place */
    /* floods.c sets these. */
    bool is_flooding;
    bool floods_alone; /* few other clients in its network do */
};

/* It starts zeroed. */
struct meters {
    GArray *items;
    GArray *free_indexes;
    struct id_table indexes; /* each is one more than the index */
    size_t idle_count;
    unsigned halvings;
    uint32_t high_peak;
};

/* Finds or adds a meter, which keeps its index at least until it is idle. */
uint32_t meters_add(struct meters *meters, uint64_t id, uint64_t parent_id);
/* Returns NULL if there is none. */
struct meter *meters_find(const struct meters *meters, uint64_t id);
void meters_clear(struct meters *meters);

static inline struct meter *meter_at(const struct meters *meters, size_t index) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an index exists only once `items` does
    return &g_array_index(meters->items, struct meter, index);
}

/* The meters in use. The caller frees the array. */
GPtrArray *meters_list(const struct meters *meters);

/* Only the meters in the sample may count towards a percentile. */
static inline bool meter_is_in_sample(const struct meters *meters, const struct meter *meter) {
    return id_is_in_sample(meter->id, meters->halvings);
}
