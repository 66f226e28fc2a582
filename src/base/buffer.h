/*
 * A growable queue of bytes. A zeroed struct is empty. It has no size limit, so each user must
 * enforce one.
 */
#pragma once

#include <glib.h>

#include "core/assert.h"
#include "text/span.h"

struct buffer {
    char *data;
    size_t start;
    size_t end;
    size_t room;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_free(struct buffer *buffer);
void buffer_add_number(struct buffer *buffer, uint64_t number);
void buffer_add_lowered(struct buffer *buffer, struct span text);

static inline size_t buffer_size(const struct buffer *buffer) {
    ASSERT(buffer->start <= buffer->end && buffer->end <= buffer->room);
    return buffer->end - buffer->start;
}

/* The span is valid until more bytes are added or reserved. */
static inline struct span buffer_span(const struct buffer *buffer) {
    return buffer->data ? (struct span){buffer->data + buffer->start, buffer_size(buffer)}
                        : SPAN("");
}

/* Returns space for `more` bytes. The caller then adds the number that it wrote to `end`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t more) {
    if (!buffer->data || buffer->room - buffer->end < more)
        buffer_grow(buffer, more);
    return buffer->data + buffer->end;
}

static inline void buffer_add(struct buffer *buffer, struct span bytes) {
    if (bytes.size == 0)
        return;
    memcpy(buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
    buffer->end += bytes.size;
}

static inline void buffer_add_char(struct buffer *buffer, char c) {
    *buffer_reserve(buffer, 1) = c;
    buffer->end++;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, span_of(text));
}

static inline void buffer_truncate(struct buffer *buffer, size_t size) {
    ASSERT(size <= buffer_size(buffer));
    buffer->end = buffer->start + size;
}

static inline void buffer_clear(struct buffer *buffer) {
    buffer->start = buffer->end = 0;
}

static inline void buffer_consume(struct buffer *buffer, size_t size) {
    ASSERT(size <= buffer_size(buffer));
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer_clear(buffer);
}

/* Empties a buffer that is kept for reuse, so that one large request does not pin its memory. */
static inline void buffer_recycle(struct buffer *buffer) {
    if (buffer->room > 4096)
        buffer_free(buffer);
    buffer_clear(buffer);
}
