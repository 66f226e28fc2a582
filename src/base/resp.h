/* Writes the Redis protocol: commands to Redis, and replies to the clients of the RESP door. */
#pragma once

#include <glib.h>

#include "base/buffer.h"

/*
 * Writes a line such as ":5". `type` is ':' for an integer, '$' for a string's length, and so on.
 */
static inline void resp_add_number(struct buffer *out, char type, int64_t number) {
    buffer_add_char(out, type);
    if (number < 0)
        buffer_add_char(out, '-');
    buffer_add_number(out, (uint64_t)ABS(number));
    buffer_add(out, SPAN("\r\n"));
}

/* Begins an array, whose `count` items follow. A command is an array of bulk strings. */
static inline void resp_add_array(struct buffer *out, size_t count) {
    resp_add_number(out, '*', (int64_t)count);
}

static inline void resp_add_bulk(struct buffer *out, struct span text) {
    resp_add_number(out, '$', (int64_t)text.size);
    buffer_add(out, text);
    buffer_add(out, SPAN("\r\n"));
}
