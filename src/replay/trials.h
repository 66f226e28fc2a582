/* Replays the logs again with other limits for a rule, so that the page can offer a choice. */
#pragma once

#include "logs/logs.h"
#include "replay/tally.h"

/*
 * `simulation` and `tally`, which has peaks, are those of the finished replay. Returns an object
 * for each rule, whose `limits` has the rule's own limit and any others that were tried, from the
 * lowest.
 */
json_t *try_other_limits(const struct log_inputs *inputs, struct policy *policy,
                         const struct simulation *simulation, const struct tally *tally);
