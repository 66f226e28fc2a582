/* Parses numbers, durations and limits in the forms that people write. */
#pragma once

#include "text/span.h"

#define TIME_UNIT_COUNT 6

/* The largest unit comes first. Output uses the first two names, as singular and plural. */
extern const struct time_unit {
    int64_t microseconds;
    const char *names[7];
} TIME_UNITS[TIME_UNIT_COUNT];

/*
 * Reads a whole number such as 1000, 1_000 or 1,000 from the start of `text`, and moves past it. A
 * number that is too large saturates instead of wrapping around.
 */
bool scan_number(struct span *text, uint64_t *number);

/*
 * Parses "15m" or "15 minutes", and also a bare "minute" unless `needs_number` is set. A duration
 * that is too long saturates.
 */
bool parse_duration(struct span text, bool needs_number, int64_t *duration_us);

/* Consumes a prefix such as "100 requests per" or "100/", and leaves the period in `text`. */
bool scan_count(struct span *text, uint64_t *count);

/* Whether a duration or limit ends in the unit M, which is minutes here but elsewhere months. */
bool ends_in_capital_m(struct span text);

/* In these two, the list of words ends in NULL, and letter case is ignored. */
bool span_is_among(struct span word, const char *const *names);
bool skip_word(struct span *text, const char *const *words);

/* It stops at INT64_MAX. */
uint64_t saturating_product(uint64_t a, uint64_t b);
