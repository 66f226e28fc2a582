/* The formats whose fields are divided by spaces, and held together by quotes and brackets. */
#include "logs/parser.h"

#define MAX_WORDS_BEFORE_THE_TIME 12

static bool starts_with(struct span text, char c) {
    return text.size > 0 && text.data[0] == c;
}

static struct span cut_word(struct span *rest) {
    struct span word = span_cut(rest, ' ');
    while (starts_with(*rest, ' '))
        *rest = span_after(*rest, 1);
    return word;
}

/* Servers write \" and \\, and other bytes as \xHH. A line that was cut short ends the text. */
static struct span cut_escaped(struct parser *parser, struct span *rest) {
    struct buffer *out = &parser->decoded;
    size_t start = buffer_size(out);
    size_t at = 0;
    for (const char *text = rest->data; at < rest->size && text[at] != '"'; at++) {
        char c = text[at];
        bool escapes = c == '\\' && at + 1 < rest->size;
        if (escapes && text[at + 1] == 'x' && span_hex_byte(*rest, at + 2, &c))
            at += 3;
        else if (escapes && span_has(SPAN("\"\\"), text[at + 1]))
            c = text[++at];
        buffer_add_char(out, c);
    }
    *rest = span_after(*rest, at);
    return span_after(buffer_span(out), start);
}

/* Takes a word, or a text in quotes, off the front. Early logs leave quotes inside unescaped. */
static struct span cut_field(struct parser *parser, struct span *rest) {
    if (!starts_with(*rest, '"'))
        return cut_word(rest);
    *rest = span_after(*rest, 1);
    struct span text = span_before(*rest, '"');
    if (span_has(text, '\\'))
        text = cut_escaped(parser, rest);
    else
        *rest = span_after(*rest, text.size);
    if (rest->size > 1 && rest->data[1] != ' ') {
        const char *end = memmem(rest->data, rest->size, "\" ", 2);
        *rest = span_after(*rest, end ? (size_t)(end - rest->data) : rest->size);
    }
    cut_word(rest);
    return text;
}

static void skip_fields(struct parser *parser, struct span *rest, size_t count) {
    while (count-- > 0)
        cut_field(parser, rest);
}

/* Finds " [TIME] ". Returns what is before it, or NULL, and leaves what is after it. */
static struct span cut_through_time(struct parser *parser, struct span *line) {
    for (struct span rest = *line; span_has(rest, '[');) {
        span_cut(&rest, '[');
        struct span time = span_before(span_first(rest, 40), ']');
        if (time.size < rest.size && parser_set_common_time(parser, time)) {
            struct span head = span_first(*line, (size_t)(rest.data - 1 - line->data));
            *line = span_trim(span_after(rest, time.size + 1));
            return span_trim(head);
        }
    }
    return (struct span){0};
}

/* [HOST] CLIENT IDENTITY USER. The identity is nearly always -, and a user may have spaces. */
static bool read_common_head(struct log_entry *entry, struct span head) {
    struct span words[MAX_WORDS_BEFORE_THE_TIME];
    size_t count = 0;
    while (head.size > 0 && count < G_N_ELEMENTS(words))
        words[count++] = cut_word(&head);
    if (count < 3)
        return false;
    size_t client = 0;
    while (client < count - 3 && !span_equal(words[client + 1], SPAN("-")))
        client++;
    entry->texts[LOG_CLIENT] = words[client];
    if (client == 1 && !span_has(words[0], ','))
        entry->texts[LOG_HOST] = words[0];
    return true;
}

bool read_common(struct parser *parser, struct span line) {
    struct span head = cut_through_time(parser, &line);
    if (!head.data || !starts_with(line, '"') || !read_common_head(&parser->entry, head))
        return false;
    parser_set_request_line(parser, cut_field(parser, &line));
    parser_set_status(parser, cut_word(&line));
    cut_word(&line);
    if (!starts_with(line, '"'))
        return true;
    parser_add_field(parser, SPAN("Referer"), cut_field(parser, &line));
    parser_add_field(parser, SPAN("User-Agent"), cut_field(parser, &line));
    struct span hops = starts_with(line, '"') ? cut_field(parser, &line) : SPAN("");
    const char *comma = memrchr(hops.data, ',', hops.size);
    struct span last = span_trim(span_after(hops, comma ? (size_t)(comma + 1 - hops.data) : 0));
    if (last.size > 1 && address_parse(last, &(struct address){0}))
        parser_add_field(parser, SPAN("X-Forwarded-For"), hops);
    return true;
}

/* HAProxy and ALB put a port after an IPv6 address without brackets. */
static struct span without_port(struct span endpoint) {
    const char *colon = memrchr(endpoint.data, ':', endpoint.size);
    return span_first(endpoint, colon ? (size_t)(colon - endpoint.data) : endpoint.size);
}

bool read_haproxy(struct parser *parser, struct span line) {
    struct span head = cut_through_time(parser, &line);
    if (!head.data || starts_with(line, '"'))
        return false;
    const char *space = memrchr(head.data, ' ', head.size);
    parser->entry.texts[LOG_CLIENT] =
        without_port(span_after(head, space ? (size_t)(space + 1 - head.data) : 0));
    skip_fields(parser, &line, 2);
    bool has_timers = span_has(cut_word(&line), '/');
    parser_set_status(parser, cut_word(&line));
    line = span_after(line, span_find(line, '"'));
    if (!has_timers || line.size == 0)
        return false;
    parser_set_request_line(parser, cut_field(parser, &line));
    return true;
}

bool read_envoy(struct parser *parser, struct span line) {
    struct span time = cut_word(&line);
    if (!starts_with(time, '[') ||
        !parser_set_iso_time(parser, span_before(span_after(time, 1), ']')) ||
        !starts_with(line, '"'))
        return false;
    parser_set_request_line(parser, cut_field(parser, &line));
    parser_set_status(parser, cut_word(&line));
    /* Istio has more before them, but these four are the first texts in a row. */
    enum { HOPS, AGENT, REQUEST_ID, AUTHORITY, WANTED };
    struct span texts[WANTED];
    size_t count = 0;
    while (line.size > 0 && count < WANTED) {
        bool is_quoted = starts_with(line, '"');
        texts[count] = cut_field(parser, &line);
        count = is_quoted ? count + 1 : 0;
    }
    if (count < WANTED)
        return false;
    parser_add_field(parser, SPAN("X-Forwarded-For"), texts[HOPS]);
    parser_add_field(parser, SPAN("User-Agent"), texts[AGENT]);
    parser->entry.texts[LOG_HOST] = unless_dash(texts[AUTHORITY]);
    return true;
}

bool read_alb(struct parser *parser, struct span line) {
    /* The classic load balancer has no type in front. */
    if (!g_ascii_isdigit(line.data[0]))
        cut_word(&line);
    if (!parser_set_iso_time(parser, cut_word(&line)))
        return false;
    cut_word(&line);
    parser->entry.texts[LOG_CLIENT] = without_port(cut_word(&line));
    skip_fields(parser, &line, 4);
    parser_set_status(parser, cut_word(&line));
    skip_fields(parser, &line, 3);
    if (!starts_with(line, '"'))
        return false;
    parser_set_request_line(parser, cut_field(parser, &line));
    parser_add_field(parser, SPAN("User-Agent"), cut_field(parser, &line));
    /* The first time is the response's; this one, where there is one, is the request's. */
    int64_t answered_us = parser->entry.time_us;
    skip_fields(parser, &line, 7);
    if (!parser_set_iso_time(parser, cut_word(&line)) ||
        answered_us - parser->entry.time_us > LG_MINUTE)
        parser->entry.time_us = answered_us;
    return true;
}
