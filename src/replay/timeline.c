#include "replay/timeline.h"

/*
 * The step sizes. Each is a multiple of the one before, so that steps merge exactly. Beyond the
 * last, the size doubles.
 */
static const int64_t STEP_SECONDS[] = {1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 86400};

static int64_t index_of(const struct timeline *timeline, int64_t time_us) {
    return time_us / timeline->step_us - timeline->first_us / timeline->step_us;
}

static void widen(struct timeline *timeline) {
    struct timeline old = *timeline;
    size_t next = 0;
    while (next < G_N_ELEMENTS(STEP_SECONDS) && STEP_SECONDS[next] * LG_SECOND <= old.step_us)
        next++;
    timeline->step_us =
        next < G_N_ELEMENTS(STEP_SECONDS) ? STEP_SECONDS[next] * LG_SECOND : 2 * old.step_us;
    memset(timeline->counts, 0, sizeof timeline->counts);
    for (int64_t i = 0; i < TIMELINE_STEPS; i++)
        for (enum replay_result result = 0; result < REPLAY_RESULTS; result++)
            timeline->counts[index_of(timeline, old.first_us + i * old.step_us)][result] +=
                old.counts[i][result];
}

void timeline_add(struct timeline *timeline, int64_t time_us, enum replay_result result) {
    if (!timeline->step_us) {
        timeline->first_us = time_us;
        timeline->step_us = LG_SECOND;
    }
    if (time_us >= timeline->step_end_us) {
        while (index_of(timeline, time_us) >= TIMELINE_STEPS)
            widen(timeline);
        timeline->step = index_of(timeline, time_us);
        timeline->step_end_us = (time_us / timeline->step_us + 1) * timeline->step_us;
    }
    timeline->counts[timeline->step][result]++;
    timeline->last_us = time_us;
}

json_t *time_json(int64_t time_us) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_us / LG_SECOND);
    g_autofree char *text = g_date_time_format_iso8601(time);
    return json_string(text);
}

json_t *timeline_json(const struct timeline *timeline) {
    json_t *steps = json_array();
    for (int64_t i = 0; timeline->step_us && i <= index_of(timeline, timeline->last_us); i++) {
        const json_int_t *counts = timeline->counts[i];
        json_array_append_new(
            steps,
            json_pack("{s:o,s:I,s:I,s:I,s:I}", "time",
                      time_json((timeline->first_us / timeline->step_us + i) * timeline->step_us),
                      "allowed", (counts[REPLAY_ALLOWED] + counts[REPLAY_SHADOW_REFUSED]),
                      "refused", counts[REPLAY_REFUSED], "shadow_refused",
                      counts[REPLAY_SHADOW_REFUSED], "invalid", counts[REPLAY_INVALID]));
    }
    return json_pack("{s:I,s:o}", "step_ms", (json_int_t)(timeline->step_us / LG_MILLISECOND),
                     "steps", steps);
}
