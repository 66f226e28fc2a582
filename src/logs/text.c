/*
 * Parses the formats whose fields are separated by spaces: common and combined, HAProxy, Envoy and
 * ALB. A field that contains spaces is in quotes or brackets. Each cut_*() function returns the
 * first part of a span, and moves the span past it.
 */
#include "logs/readers.h"

#define MAX_WORDS_BEFORE_THE_TIME 12
#define COMMON_TIME_SIZE (sizeof "29/Jan/2025:00:00:13 +0000" - 1)

/* Words are short, so a loop is quicker than memchr(). */
static struct span cut_word(struct span *rest) {
    size_t size = 0;
    while (size < rest->size && rest->data[size] != ' ')
        size++;
    struct span word = span_first(*rest, size);
    while (size < rest->size && rest->data[size] == ' ')
        size++;
    *rest = span_after(*rest, size);
    return word;
}

/*
 * Cuts a word, or a text in quotes. Old servers do not escape a quote inside a text. The text then
 * ends at that quote, and the rest of the field is skipped, up to a quote that a space follows.
 */
static struct span cut_raw_field(struct span *rest) {
    if (!starts_with(*rest, '"'))
        return cut_word(rest);
    *rest = span_after(*rest, 1);
    struct span text = span_first(*rest, find_closing_quote(*rest));
    *rest = span_after(*rest, text.size);
    if (rest->size > 1 && rest->data[1] != ' ') {
        const char *end = memmem(rest->data, rest->size, "\" ", 2);
        *rest = span_after(*rest, end ? (size_t)(end - rest->data) : rest->size);
    }
    cut_word(rest);
    return text;
}

static struct span cut_field(struct parser *parser, struct span *rest) {
    bool is_quoted = starts_with(*rest, '"');
    struct span text = cut_raw_field(rest);
    return is_quoted ? parser_unescape(parser, text) : text;
}

static void skip_fields(struct span *rest, size_t count) {
    while (count-- > 0)
        cut_raw_field(rest);
}

/*
 * Finds "[TIME]" and sets the entry's time. Returns the text before it, and leaves the text after
 * it in `line`. If there is no such time, the result's `data` is NULL.
 */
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

static struct span from_to(struct span first, struct span last) {
    return (struct span){first.data, (size_t)(last.data + last.size - first.data)};
}

/*
 * Reads "[HOST] CLIENT IDENTITY USER". The host is optional and the user may contain spaces, so the
 * client is found as the word before the identity, which is nearly always "-". The client may be
 * the end of a chain, as in "192.0.2.1, 10.0.0.1".
 */
static bool read_common_head(struct parser *parser, struct span head) {
    struct span words[MAX_WORDS_BEFORE_THE_TIME];
    size_t count = 0;
    while (head.size > 0 && count < G_N_ELEMENTS(words)) {
        struct span word = cut_word(&head);
        if (count > 0 && span_ends_nocase(words[count - 1], SPAN(",")))
            words[count - 1] = from_to(words[count - 1], word);
        else
            words[count++] = word;
    }
    if (count < 3)
        return false;
    size_t client = 0;
    while (client < count - 3 && !span_equal(words[client + 1], SPAN("-")))
        client++;
    struct span *texts = parser->entry.texts;
    texts[LOG_CLIENT] = words[client];
    texts[LOG_USER] =
        parser_unescape(parser, unless_dash(from_to(words[client + 2], words[count - 1])));
    if (client == 1 && !span_has(words[0], ','))
        texts[LOG_HOST] = words[0];
    return true;
}

/* Reads the line from its request on. */
static void read_common_tail(struct parser *parser, struct span line) {
    parser_set_request_line(parser, cut_field(parser, &line));
    parser_set_status(parser, cut_word(&line));
    cut_word(&line);
    if (!starts_with(line, '"'))
        return;
    if (parser->syntax.skips_browser_headers) {
        skip_fields(&line, 2);
    } else {
        parser_add_header(parser, SPAN("Referer"), cut_field(parser, &line));
        parser_add_header(parser, SPAN("User-Agent"), cut_field(parser, &line));
    }
    if (!starts_with(line, '"'))
        return;
    /* A third quoted field is taken as X-Forwarded-For only if it ends in an address. */
    struct span forwarded_for = cut_field(parser, &line);
    const char *comma = memrchr(forwarded_for.data, ',', forwarded_for.size);
    struct span last =
        span_trim(span_after(forwarded_for, comma ? (size_t)(comma + 1 - forwarded_for.data) : 0));
    /* nginx-proxy, whose lines start with the host, has its upstream's address and port there. */
    size_t v4_size = address_scan_v4(last, &(struct address){0});
    bool is_upstream = parser->entry.texts[LOG_HOST].data && v4_size > 0 && v4_size < last.size;
    if (last.size > 1 && !is_upstream && address_parse(last, &(struct address){0}))
        parser_add_header(parser, SPAN("X-Forwarded-For"), forwarded_for);
}

bool read_common(struct parser *parser, struct span line) {
    struct span head = cut_through_time(parser, &line);
    if (!head.data || !starts_with(line, '"') || !read_common_head(parser, head))
        return false;
    read_common_tail(parser, line);
    return true;
}

bool read_plain_common(struct parser *parser, struct span line) {
    static const struct span BEFORE_TIME = SPAN_INIT(" - - ["), AFTER_TIME = SPAN_INIT("] \"");
    size_t size = address_scan_v4(line, &parser->entry.peer);
    struct span rest = span_after(line, size);
    if (size == 0 || rest.size < BEFORE_TIME.size + COMMON_TIME_SIZE + AFTER_TIME.size ||
        memcmp(rest.data, BEFORE_TIME.data, BEFORE_TIME.size) != 0)
        return false;
    struct span time = {rest.data + BEFORE_TIME.size, COMMON_TIME_SIZE};
    if (memcmp(time.data + time.size, AFTER_TIME.data, AFTER_TIME.size) != 0 ||
        !parser_set_common_time(parser, time))
        return false;
    parser->entry.texts[LOG_CLIENT] = span_first(line, size);
    read_common_tail(parser, span_after(rest, BEFORE_TIME.size + time.size + strlen("] ")));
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
    skip_fields(&line, 2);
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
    /* Istio adds fields before these four, so look for the first four quoted fields in a row. */
    enum { FORWARDED, USER_AGENT, REQUEST_ID, AUTHORITY, WANTED };
    struct span texts[WANTED];
    size_t count = 0;
    while (line.size > 0 && count < WANTED) {
        bool is_quoted = starts_with(line, '"');
        texts[count] = cut_field(parser, &line);
        count = is_quoted ? count + 1 : 0;
    }
    if (count < WANTED)
        return false;
    parser_add_header(parser, SPAN("X-Forwarded-For"), texts[FORWARDED]);
    parser_add_header(parser, SPAN("User-Agent"), texts[USER_AGENT]);
    parser->entry.texts[LOG_HOST] = unless_dash(texts[AUTHORITY]);
    /* Istio goes on with the upstream's host, cluster and local address, its own, and the peer. */
    skip_fields(&line, 4);
    if (unless_dash(texts[FORWARDED]).size == 0)
        parser->entry.texts[LOG_CLIENT] = cut_word(&line);
    return true;
}

bool read_alb(struct parser *parser, struct span line) {
    /* An ALB's line starts with a type such as "https", and a classic ELB's with the time. */
    if (!g_ascii_isdigit(line.data[0]))
        cut_word(&line);
    if (!parser_set_iso_time(parser, cut_word(&line)))
        return false;
    cut_word(&line);
    parser->entry.texts[LOG_CLIENT] = without_port(cut_word(&line));
    skip_fields(&line, 4);
    parser_set_status(parser, cut_word(&line));
    skip_fields(&line, 3);
    if (!starts_with(line, '"'))
        return false;
    parser_set_request_line(parser, cut_field(parser, &line));
    parser_add_header(parser, SPAN("User-Agent"), cut_field(parser, &line));
    /*
     * The line's first time is when the response was sent. An ALB also logs when the request
     * arrived. Use that, unless it is more than a minute earlier.
     */
    int64_t response_us = parser->entry.time_us;
    skip_fields(&line, 7);
    if (!parser_set_iso_time(parser, cut_word(&line)) ||
        response_us - parser->entry.time_us > LG_MINUTE)
        parser->entry.time_us = response_us;
    return true;
}
