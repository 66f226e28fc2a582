/* Numbers that look natural in a policy, such as 8, 150 or 2,000. */
#pragma once

#include <stdint.h>

/* The least of them that is at least `number`, which must be below 10^18. */
static inline uint64_t round_up(uint64_t number) {
    static const uint64_t TENTHS[] = {10, 15, 20, 30, 40, 50, 60, 80};
    for (uint64_t scale = 1;; scale *= 10)
        for (unsigned i = 0; i < sizeof TENTHS / sizeof *TENTHS; i++)
            if (TENTHS[i] * scale / 10 >= number)
                return TENTHS[i] * scale / 10;
}
