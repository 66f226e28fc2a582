/* Reads a policy's numbers, durations and sizes, and formats them, in the forms that people write.
 */
#pragma once

#include "config/reader.h"
#include "text/quantity.h"

struct phrase {
    char text[64];
};

/*
 * Returns a trimmed lower-case copy, with Unicode spaces and digits normalised (NFKC). The caller
 * frees it.
 */
char *plain_spelling(const char *text);

/* Warns if the duration or limit in `text` ends in the unit M, which elsewhere means months. */
void warn_of_capital_m(struct reader *reader, const struct node *node, const char *text);

uint64_t read_number(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                     uint64_t fallback);
/* The duration must be from 1 ms to 366 days. */
int64_t read_duration(struct reader *reader, const struct node *node, int64_t fallback_us);
uint64_t read_size(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                   uint64_t fallback);

/* "1,000" */
struct phrase number_phrase(uint64_t number);
/* "1 minute", "15 minutes" */
struct phrase duration_phrase(int64_t duration_us);
/* What follows "per": "minute", "15 minutes" */
struct phrase period_phrase(int64_t duration_us);
