/* An upstream's response, which must read the same whole and a byte at a time. */
#include <time.h>

#include "http/forward.h"
#include "support.h"

/* Returns what would be sent on; nothing, unless the response is complete. */
static struct buffer relay(struct span input, size_t piece) {
    struct http_message message = {0};
    struct buffer in = {0};
    struct buffer out = {0};
    enum parse_result head = PARSE_MORE;
    enum parse_result body = PARSE_MORE;
    http_message_begin(&message, MESSAGE_RESPONSE);
    while (input.size > 0 && head != PARSE_FAILED && body == PARSE_MORE) {
        buffer_add(&in, span_first(input, piece));
        input = span_after(input, MIN(piece, input.size));
        if (head == PARSE_MORE && (head = http_parse_head(&message, &in)) == PARSE_DONE)
            forward_response_fields(&out, &message, NULL, 0);
        if (head == PARSE_DONE)
            body = http_parse_body(&message, &in, input.size == 0, &out, false);
    }
    for (struct span rest = buffer_span(&message.trailers); body == PARSE_DONE && rest.size > 0;)
        buffer_add(&out, span_trim(http_cut_trailer(&rest).value));
    if (body != PARSE_DONE)
        buffer_clear(&out);
    buffer_free(&in);
    http_message_free(&message);
    return out;
}

void fuzz(struct span input) {
    time_t began = time(NULL);
    struct buffer whole = relay(input, input.size);
    struct buffer in_pieces = relay(input, 1);
    /* A response without a date gets the present one. */
    g_assert_true(span_equal(buffer_span(&whole), buffer_span(&in_pieces)) || time(NULL) != began);
    buffer_free(&whole);
    buffer_free(&in_pieces);
}
