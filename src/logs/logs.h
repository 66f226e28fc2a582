/* Reads several log files as one stream of entries, in time order. */
#pragma once

#include <jansson.h>

#include "logs/parser.h"
#include "logs/source.h"

struct log_inputs {
    struct log_source *sources;
    size_t count;
    struct log_syntax syntax;
    /* May be NULL. `share` is the fraction read so far, or negative if that is unknown. */
    void (*show_progress)(double share);
};

/* The lines and files that could not be read. The texts are escaped, so they are safe to print. */
struct log_troubles {
    uint64_t skipped_lines;
    json_t *examples;     /* the first skipped lines, each with file, line, problem and text */
    json_t *unread_files; /* their names */
    json_t *warnings;     /* complete once the logs have ended */
};

struct logs;

/*
 * A file that cannot be read is left out, and named in the troubles. If no file has a request, this
 * returns NULL, and sets `*error` to one or more lines that the caller frees.
 */
struct logs *logs_open(const struct log_inputs *inputs, char **error);
void logs_close(struct logs *logs);

/*
 * Returns about the first 20,000 entries, and the first entry of each later file, in no
 * order. It does not consume them. They are valid until logs_next() is called.
 */
GPtrArray *logs_sample(const struct logs *logs);

/* Returns the next entry, which is valid until the next call, or NULL at the end. Stop then. */
const struct log_entry *logs_next(struct logs *logs);

const struct log_troubles *logs_troubles(const struct logs *logs);
