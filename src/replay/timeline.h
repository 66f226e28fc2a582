/*
 * Counts requests over time, for the report's chart. The number of steps is fixed, so the steps get
 * longer as more of the log is read. The struct starts zeroed.
 */
#pragma once

#include "replay/simulation.h"

#define TIMELINE_STEPS 360

struct timeline {
    int64_t first_us, last_us;
    int64_t step_us;
    int64_t step, step_end_us; /* the index of the latest step, and its end */
    json_int_t counts[TIMELINE_STEPS][REPLAY_RESULTS];
};

/* `time_us` must not be earlier than in the previous call. */
void timeline_add(struct timeline *timeline, int64_t time_us, enum replay_result result);
json_t *timeline_json(const struct timeline *timeline);

/* Returns the time as an RFC 3339 string in UTC. */
json_t *time_json(int64_t time_us);
