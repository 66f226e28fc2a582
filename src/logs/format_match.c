/*
 * Matches a line against a struct line_format. A value ends at the first place where the format's
 * next text follows and the value has its shape. If the rest then does not match, as after the
 * first word of an unquoted $request, the value is extended. A budget bounds that backtracking.
 */
#include <time.h>

#include "logs/format.h"
#include "logs/readers.h"

#define BUDGET_FOR_A_BYTE 32
#define BUDGET_FOR_A_LINE 4096
#define LONGEST_TIME 64

struct matching {
    struct parser *parser;
    const struct line_format *format;
    ssize_t budget; /* in bytes to look at */
    struct span values[MAX_LOG_FIELDS];
};

static bool read_time_part(struct span text, const char *pattern, struct tm *parts) {
    char copy[LONGEST_TIME] = {0};
    return text.size < sizeof copy &&
           strptime(memcpy(copy, text.data, text.size), pattern, parts) == copy + text.size;
}

static bool has_shape(struct parser *parser, const struct format_field *field, struct span value) {
    if (field->time_pattern)
        return read_time_part(value, field->time_pattern, &(struct tm){0});
    if (field->shape == SHAPE_TIME)
        return parser_set_any_time(parser, value);
    for (size_t i = 0; field->shape != SHAPE_TEXT && i < value.size; i++) {
        char c = value.data[i];
        if (field->shape == SHAPE_WORD   ? c == ' '
            : field->shape == SHAPE_LIST ? c == ' ' && (i == 0 || value.data[i - 1] != ',')
                                         : !ascii_is_digit(c) && c != '.' && c != '-')
            return false;
    }
    return true;
}

/* Whether the text at `end` is an escaped quote, or lies within a list such as "a, b : c". */
static bool is_within_value(struct span rest, size_t end) {
    struct span before = span_first(rest, end);
    if (rest.data[end] == ' ')
        return (span_ends_nocase(before, SPAN(",")) && !starts_with(rest, '/')) ||
               span_ends_nocase(before, SPAN(" :")) ||
               span_starts_nocase(span_after(rest, end), SPAN(" : "));
    size_t backslashes = 0;
    while (rest.data[end] == '"' && backslashes < end && rest.data[end - backslashes - 1] == '\\')
        backslashes++;
    return backslashes % 2;
}

static bool match_from(struct matching *matching, size_t index, struct span rest) {
    const struct format_field *field = &matching->format->fields[index];
    struct span after = field->after;
    if (index + 1 == matching->format->count) {
        matching->budget -= (ssize_t)rest.size;
        matching->values[index] = span_first(rest, rest.size - MIN(after.size, rest.size));
        return span_equal(span_after(rest, matching->values[index].size), after) &&
               has_shape(matching->parser, field, matching->values[index]);
    }
    for (size_t end = 0; end < rest.size && matching->budget > 0; end++) {
        end += span_find(span_after(rest, end), *(after.size > 0 ? after.data : "/"));
        matching->budget -= (ssize_t)end + 1;
        matching->values[index] = span_first(rest, end);
        /* The line has been trimmed, which takes away the space before an empty last value. */
        struct span found = span_first(span_after(rest, end), after.size);
        bool is_at_trimmed_end = field[1].shape == SHAPE_TEXT && end + found.size == rest.size &&
                                 span_trim(span_after(after, found.size)).size == 0;
        if (span_equal(found, span_first(after, is_at_trimmed_end ? found.size : after.size)) &&
            (end == rest.size || !is_within_value(rest, end)) &&
            has_shape(matching->parser, field, matching->values[index]) &&
            match_from(matching, index + 1, span_after(rest, end + found.size)))
            return true;
    }
    return false;
}

/* Apache can log a time in several parts. Returns false if together they are no time. */
static bool add_time(struct matching *matching) {
    struct parser *parser = matching->parser;
    struct tm parts = {0};
    bool has_parts = false;
    int64_t fraction_us = 0;
    for (size_t i = 0; i < matching->format->count; i++) {
        const struct format_field *field = &matching->format->fields[i];
        if (field->time_pattern)
            has_parts = read_time_part(matching->values[i], field->time_pattern, &parts);
        else if (field->shape == SHAPE_FRACTION)
            fraction_us = cut_fraction_us(&matching->values[i]);
    }
    if (has_parts && parser->entry.time_us == NO_TIME && !parser_set_time_parts(parser, parts))
        return false;
    if (parser->entry.time_us != NO_TIME)
        parser->entry.time_us += fraction_us;
    return true;
}

static bool read_format(struct parser *parser, const struct line_format *format, struct span line) {
    struct matching matching;
    matching.parser = parser;
    matching.format = format;
    matching.budget = (ssize_t)(line.size * BUDGET_FOR_A_BYTE + BUDGET_FOR_A_LINE);
    parser->entry.time_us = NO_TIME;
    /* Its first and last values would otherwise take in a JSON wrapper. */
    if (starts_with(line, '{') && !starts_with(format->before, '{'))
        return false;
    if (!span_equal(span_first(line, format->before.size), format->before) ||
        !match_from(&matching, 0, span_after(line, format->before.size)) || !add_time(&matching))
        return false;
    for (size_t i = 0; i < format->count; i++)
        fields_add(parser, &format->fields[i].meaning, parser_unescape(parser, matching.values[i]));
    return true;
}

static bool read_any_format(struct parser *parser, const GPtrArray *formats, struct span line) {
    for (guint i = 0; i < formats->len; i++)
        if (read_format(parser, formats->pdata[i], line))
            return true;
    return false;
}

bool read_given_format(struct parser *parser, struct span line) {
    return read_any_format(parser, parser->syntax.formats, line);
}

static gpointer compile_proxy_manager(gpointer unused) {
    GPtrArray *formats = g_ptr_array_new();
    for (int is_proxied = 0; is_proxied < 2; is_proxied++) {
        g_autofree char *text = g_strconcat(
            "[$time_local] ", is_proxied ? "$upstream_cache_status $upstream_status " : "",
            "$status - $request_method $scheme $host \"$request_uri\" [Client $remote_addr] "
            "[Length $body_bytes_sent] [Gzip $gzip_ratio] ",
            is_proxied ? "[Sent-to $server] " : "", "\"$http_user_agent\" \"$http_referer\"", NULL);
        g_ptr_array_insert(formats, 0, line_format_new(text, NULL, &(char *){NULL}));
    }
    return formats;
}

/* Nginx Proxy Manager has one format for the hosts that it proxies, and one for the others. */
bool read_proxy_manager(struct parser *parser, struct span line) {
    static GOnce compiled = G_ONCE_INIT;
    return read_any_format(parser, g_once(&compiled, compile_proxy_manager, NULL), line);
}
