/* Chooses limits from a census. */
#pragma once

#include "replay/census.h"

/* A list of rules, each with name, per_minute and evidence; and burst, or method and path. */
json_t *advise_rules(struct census *census);

/* Sentences on why those may be wrong. */
json_t *advise_doubts(const struct census *census);
