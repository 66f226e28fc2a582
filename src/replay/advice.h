/* Chooses the limits that `lifeguard suggest` proposes, from the traffic measured in a log. */
#pragma once

#include "replay/floods.h"

/*
 * Returns a JSON list of rules, each with `name`, `per_minute` and `evidence` (sentences that
 * justify the limit). The first is for the whole site and also has `burst`. One for networks
 * has `burst` and `key`. The others are for single endpoints, and have `method` and `path`.
 */
json_t *advise_rules(const struct traffic *traffic, struct floods floods, json_t *warnings);

/* Returns a JSON list of sentences that say why the suggested rules may be wrong. */
json_t *advise_warnings(const struct traffic *traffic);
