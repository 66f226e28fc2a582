/* Writes a policy that suits a log, and then replays the log to show what it would refuse. */
#pragma once

#include "replay/replay.h"

/*
 * Returns the report of replay() with two additions: `policy`, which is the commented YAML, and
 * `suggested` in each rule, which is its entry from advise_rules(). On failure it returns NULL, and
 * sets `error` to a message that the caller frees. `trusted_proxies` may be NULL. The logs are read
 * several times, so their sources must be frozen.
 */
json_t *suggest(const struct log_inputs *inputs, const char *trusted_proxies, bool is_for_page,
                char **error);

/* A policy that has only the proxies of --trusted-proxies, or NULL with `error` as above. */
struct policy *policy_of_proxies(const char *trusted_proxies, char **error);
