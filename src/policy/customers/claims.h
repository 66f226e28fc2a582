/* Parses the JSON in a token as leniently as the libraries that applications verify it with. */
#pragma once

#include <jansson.h>

#include "text/span.h"

/*
 * Returns the object, or NULL. Of a repeated member the last value counts. A number that is too
 * large becomes a string of its digits, and a broken character becomes U+FFFD.
 */
json_t *claims_parse(struct span text);
