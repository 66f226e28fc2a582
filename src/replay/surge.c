#include "replay/surge.h"

#include "replay/report_json.h"
#include "replay/timeline.h"

#define FEWEST_IN_A_SURGE 1000
#define TIMES_THE_MEDIAN 10

static int compare_counts(gconstpointer a, gconstpointer b) {
    return (GPOINTER_TO_SIZE(a) > GPOINTER_TO_SIZE(b)) -
           (GPOINTER_TO_SIZE(a) < GPOINTER_TO_SIZE(b));
}

static void end_minute(struct surge *surge) {
    if (surge->count == 0)
        return;
    surge->minutes_by_count = surge->minutes_by_count ?: g_tree_new(compare_counts);
    gpointer count = GSIZE_TO_POINTER(surge->count);
    size_t minutes = GPOINTER_TO_SIZE(g_tree_lookup(surge->minutes_by_count, count));
    g_tree_insert(surge->minutes_by_count, count, GSIZE_TO_POINTER(minutes + 1));
    surge->minutes++;
    if (surge->count > surge->busiest_count) {
        surge->busiest_count = surge->count;
        surge->busiest_minute = surge->minute;
    }
    surge->count = 0;
}

void surge_add(struct surge *surge, int64_t time_us) {
    if (time_us / LG_MINUTE != surge->minute)
        end_minute(surge);
    surge->minute = time_us / LG_MINUTE;
    surge->count++;
}

static uint64_t median_count(const struct surge *surge) {
    GTreeNode *node = g_tree_node_first(surge->minutes_by_count);
    for (uint64_t minutes = 0;
         2 * (minutes += GPOINTER_TO_SIZE(g_tree_node_value(node))) < surge->minutes;)
        node = g_tree_node_next(node);
    return GPOINTER_TO_SIZE(g_tree_node_key(node));
}

void surge_finish(struct surge *surge, json_t *warnings) {
    end_minute(surge);
    if (surge->busiest_count >= FEWEST_IN_A_SURGE &&
        surge->busiest_count > TIMES_THE_MEDIAN * median_count(surge)) {
        json_auto_t *start = time_json(surge->busiest_minute * LG_MINUTE);
        add_sentence(
            warnings,
            "A flood or a crowd is too spread out for any limit: %s requests would pass in the "
            "minute from %s, and %s in a usual minute. To keep the site fast for its "
            "visitors at such times, set 'capacity: auto' under 'gateway'.",
            number_phrase(surge->busiest_count).text, json_string_value(start),
            number_phrase(median_count(surge)).text);
    }
    g_clear_pointer(&surge->minutes_by_count, g_tree_unref);
}
