/* Numbers, durations and sizes as people write them, and back. */
#pragma once

#include "config/reader.h"

struct phrase {
    char text[64];
};

/* Takes a whole number, perhaps with _ or thousands' commas, off the front. It saturates. */
bool scan_number(struct span *text, uint64_t *number);

/* "15m" or "15 minutes"; also "minute", unless `needs_number`. It saturates. */
bool parse_duration(struct span text, bool needs_number, int64_t *duration_us);

/* A copy to free, in lower case, with typographic spaces and digits made plain. */
char *plain_spelling(const char *text);

uint64_t read_number(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                     uint64_t fallback);
/* From 1 ms to 366 days. */
int64_t read_duration(struct reader *reader, const struct node *node, int64_t fallback_us);
uint64_t read_size(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                   uint64_t fallback);

/* "1,000" */
struct phrase number_phrase(uint64_t number);
/* "1 minute", "15 minutes" */
struct phrase duration_phrase(int64_t duration_us);
/* What follows "per": "minute", "15 minutes" */
struct phrase period_phrase(int64_t duration_us);
