/* Several logs as one stream of entries, in time order. */
#pragma once

#include "logs/parser.h"

#define LOG_SAMPLE_SIZE 20000

struct log_inputs {
    char **names; /* as given; - is standard input */
    char **paths; /* NULL, or where copies of them are */
    char **json_names;
    void (*show_progress)(double share); /* may be NULL. The share is below 0 if unknown */
};

/* What could not be read. The texts are safe for a terminal. */
struct log_troubles {
    uint64_t skipped_lines;
    uint64_t late_lines; /* of those */
    json_t *examples;    /* each with file, line, problem and text */
    json_t *warnings;
};

struct logs;

/* Returns NULL, with `error` set to a message to free, if a file has no line that can be read. */
struct logs *logs_open(const struct log_inputs *inputs, char **error);
void logs_close(struct logs *logs);

/* Copies what cannot be read twice, such as a pipe, and sets `paths`. */
bool logs_make_rereadable(struct log_inputs *inputs, char **error);

/* The first entries, and the first of each file, in no order. They last until logs_next(). */
GPtrArray *logs_sample(struct logs *logs);

/* NULL at the end. It lasts until the next call. */
const struct log_entry *logs_next(struct logs *logs);

const struct log_troubles *logs_troubles(const struct logs *logs);
