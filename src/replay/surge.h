/* Notices a flood that passes every limit, because it comes from too many clients and networks. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* It counts the requests that pass in each minute of the clock, and starts zeroed. */
struct surge {
    int64_t minute, busiest_minute;
    uint64_t count, busiest_count;
    GTree *minutes_by_count;
    uint64_t minutes;
};

/* Call it for each request that passes, in time order. */
void surge_add(struct surge *surge, int64_t time_us);
/* Adds a sentence to `warnings` if there was a surge, and frees the struct's memory. */
void surge_finish(struct surge *surge, json_t *warnings);
