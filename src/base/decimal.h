/*
 * Reads decimal numbers exactly. A double would make 0.07 a little more, and round it up wrongly.
 */
#pragma once

#include "text/span.h"

struct decimal {
    uint64_t units; /* rounded up */
    bool is_exact;
};

/*
 * Reads text such as 12, 0.07 or 1.5e-5 as a number of units of 10^-`places`. A result above `most`
 * is clamped to it. Returns false for anything else, which includes a negative number.
 */
bool decimal_parse(struct span text, int places, uint64_t most, struct decimal *decimal);
