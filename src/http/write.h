/* The pieces of an HTTP/1.1 message. */
#pragma once

#include "base/buffer.h"

#define CRLF SPAN("\r\n")

static inline void http_add_field(struct buffer *out, struct span name, struct span value) {
    buffer_add(out, name);
    buffer_add(out, SPAN(": "));
    buffer_add(out, value);
    buffer_add(out, CRLF);
}

static inline void http_add_number_field(struct buffer *out, struct span name, uint64_t value) {
    buffer_add(out, name);
    buffer_add(out, SPAN(": "));
    buffer_add_number(out, value);
    buffer_add(out, CRLF);
}

void http_add_status_line(struct buffer *out, int status, struct span reason);
/* The usual reason for a status that we send ourselves. */
struct span http_reason(int status);
void http_add_date(struct buffer *out);

/* An empty payload adds nothing, as an empty chunk would end the body. */
void http_add_chunk(struct buffer *out, struct span payload);
void http_add_last_chunk(struct buffer *out, struct span trailers);
