/* For `replay --against`: finds the clients whose refusals differ between two policies. */
#pragma once

#include "replay/client_list.h"

struct comparison *comparison_new(struct simulation *old, struct simulation *new);
/* It ignores NULL. */
void comparison_free(struct comparison *comparison);

/* Runs the entry through the old policy. `result` is what simulate() just returned for the new one.
 */
void comparison_add(struct comparison *comparison, const struct log_entry *entry,
                    enum replay_result result);

/* With `has_rows`, each group of clients has its rows for the page. */
json_t *comparison_json(const struct comparison *comparison, bool has_rows);
