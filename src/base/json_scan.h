/* Measures JSON without building it, since a parsed megabyte can take 70 MB and 100 ms. */
#pragma once

#include "base/span.h"

struct json_extent {
    size_t size;  /* 0 if the text does not begin with a value */
    size_t parts; /* commas and opening brackets: about the number of values */
};

/* Of the first value. It checks strings' ends, brackets' depth and stray characters, and no more.
 */
struct json_extent json_measure(struct span text);
