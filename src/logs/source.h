/* One of the logs that a command was given. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct log_source {
    const char *name; /* as on the command line; "-" is standard input */
    FILE *copy;       /* NULL, or the temporary file to read instead */
    off_t size;       /* how much of it to read, or negative for all */
};

/* Returns a new descriptor, or -1 with errno set. */
int log_source_open(const struct log_source *source);

/* Whether opening it again would start from its beginning. */
bool log_source_can_be_reopened(const struct log_source *source);

/*
 * Makes every reading give the same lines. A pipe is copied to a temporary file, and a file that is
 * still growing is read only up to its present size. Returns false with errno set if the copy
 * fails.
 */
bool log_source_freeze(struct log_source *source);

void log_source_clear(struct log_source *source);
