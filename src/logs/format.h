/* The layout of a text log's lines, from nginx's `log_format` or Apache's `LogFormat`. */
#pragma once

#include "base/arena.h"
#include "logs/parser.h"

/* What a value may look like. It tells where a value with spaces ends. */
enum value_shape {
    SHAPE_TEXT,
    SHAPE_WORD,
    SHAPE_LIST, /* of words, with commas between them */
    SHAPE_NUMBER,
    SHAPE_TIME,
    SHAPE_FRACTION, /* of a second */
};

struct format_field {
    struct field_meaning meaning;
    enum value_shape shape;
    const char *time_pattern; /* for strptime(), if the field is a time or a part of one */
    struct span after;        /* the text up to the next field; if empty, that begins with '/' */
};

struct line_format {
    struct arena *arena;
    struct span before;
    size_t count;
    struct format_field fields[MAX_LOG_FIELDS];
};

/*
 * `text` is the format's string, or the whole directive as it stands in the server's config. On an
 * error it returns NULL, and sets `*error` to a message that the caller frees.
 */
struct line_format *line_format_new(const char *text, const char *const *field_options,
                                    char **error);
void line_format_free(void *format);
