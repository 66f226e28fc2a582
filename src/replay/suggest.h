/* Writes a policy for a log, and replays the log under it for the evidence. */
#pragma once

#include "replay/replay.h"

/*
 * Returns replay's report, with the commented `policy` and, in each rule, what was `suggested`; or
 * NULL, with `error` set to a message to free. `trusted_proxies` may be NULL.
 */
json_t *suggest(const struct log_inputs *inputs, const char *trusted_proxies, bool measures_peaks,
                char **error);
