/* Decodes a line's texts into memory that does not move until the next line. */
#include "logs/readers.h"
#include "policy/request/path.h"

#define USUAL_ROOM ((size_t)16 << 10)

struct buffer *parser_room(struct parser *parser, size_t size) {
    struct buffer *decoded = &parser->decoded;
    if (decoded->data && decoded->room - decoded->end >= size)
        return decoded;
    parser->filled_buffers = g_slist_prepend(parser->filled_buffers, decoded->data);
    *decoded = (struct buffer){0};
    buffer_reserve(decoded, size + USUAL_ROOM);
    return decoded;
}

void parser_forget_texts(struct parser *parser) {
    if (parser->filled_buffers)
        g_slist_free_full(g_steal_pointer(&parser->filled_buffers), g_free);
    buffer_clear(&parser->decoded);
}

struct span parser_copy(struct parser *parser, struct span text) {
    struct buffer *out = parser_room(parser, text.size);
    size_t start = buffer_size(out);
    buffer_add(out, text);
    return span_after(buffer_span(out), start);
}

struct span parser_join(struct parser *parser, struct span first, char between,
                        struct span second) {
    struct buffer *out = parser_room(parser, first.size + 1 + second.size);
    size_t start = buffer_size(out);
    buffer_add(out, first);
    buffer_add_char(out, between);
    buffer_add(out, second);
    return span_after(buffer_span(out), start);
}

struct span parser_percent_decode(struct parser *parser, struct span text, bool plus_is_space) {
    struct buffer *out = parser_room(parser, text.size);
    size_t start = buffer_size(out);
    add_percent_decoded(out, text, plus_is_space);
    return span_after(buffer_span(out), start);
}

/* `rest` follows a backslash. Returns how much of it is the escape, which is 0 if it is unknown. */
static size_t read_escape(struct span rest, char *c) {
    static const struct span LETTERS = SPAN_INIT("\"\\/nrt"), MEANINGS = SPAN_INIT("\"\\/\n\r\t");
    if (starts_with(rest, 'x') && span_hex_byte(rest, 1, c))
        return strlen("x22");
    if (span_starts_nocase(rest, SPAN("u00")) && span_hex_byte(rest, 3, c))
        return strlen("u0022");
    size_t index = rest.size > 0 ? span_find(LETTERS, *rest.data) : LETTERS.size;
    if (index < LETTERS.size)
        *c = MEANINGS.data[index];
    return index < LETTERS.size;
}

struct span parser_unescape(struct parser *parser, struct span text) {
    if (!span_has(text, '\\'))
        return text;
    struct buffer *out = parser_room(parser, text.size);
    size_t start = buffer_size(out);
    for (size_t at = 0; at < text.size;) {
        char c = text.data[at++];
        if (c == '\\')
            at += read_escape(span_after(text, at), &c);
        buffer_add_char(out, c);
    }
    return span_after(buffer_span(out), start);
}

size_t find_closing_quote(struct span text) {
    size_t at = span_find(text, '"');
    if (at == 0 || text.data[at - 1] != '\\')
        return at;
    for (at = 0; at < text.size && text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return MIN(at, text.size);
}
