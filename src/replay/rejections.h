/* Counts the requests that never reach a limit: those that are denied, or cannot be judged. */
#pragma once

#include "replay/client_list.h"

/* It has one entry for each error, and each rule that has caused it. */
struct rejections {
    struct client_lists *lists;
    GArray *reasons;
};

struct rejections rejections_new(struct client_lists *lists);
void rejections_clear(struct rejections *rejections);

/* Counts the entry that the simulation has just rejected. */
void rejections_add(struct rejections *rejections, struct simulation *simulation,
                    const struct log_entry *entry);

/* With `has_rows`, each reason has its clients for the page. */
json_t *rejections_json(const struct rejections *rejections, bool has_rows);
