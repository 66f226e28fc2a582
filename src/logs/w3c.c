/* Parses the W3C extended format of IIS and CloudFront, where a #Fields line names the columns. */
#include "logs/readers.h"

struct w3c_columns {
    size_t count;
    struct field_meaning meanings[MAX_LOG_FIELDS];
    char names[]; /* which the meanings point into */
};

static void read_columns(struct parser *parser, struct span line) {
    g_free(parser->columns);
    struct w3c_columns *columns = parser->columns = g_malloc0(sizeof *columns + line.size + 1);
    g_strdelimit(memcpy(columns->names, line.data, line.size), "\t", ' ');
    for (struct span rest = span_of(columns->names);
         rest.size > 0 && columns->count < MAX_LOG_FIELDS; rest = span_trim(rest))
        columns->meanings[columns->count++] =
            meaning_of_name(span_cut(&rest, ' '), parser->syntax.field_options);
    parser->last_format = FORMAT_W3C;
}

void read_w3c_directive(struct parser *parser, struct span line) {
    struct span name = span_cut(&line, ':');
    line = span_trim(line);
    if (span_equal_nocase(name, SPAN("#Fields")))
        read_columns(parser, line);
    else if (span_equal_nocase(name, SPAN("#Date")))
        g_snprintf(parser->date, sizeof parser->date, "%.*s", SPAN_ARGS(line));
}

/* Within the quotes, two quotes stand for one. */
static struct span cut_quoted(struct parser *parser, struct span *line, char separator) {
    struct buffer *out = parser_room(parser, line->size);
    size_t start = buffer_size(out);
    *line = span_after(*line, 1);
    buffer_add(out, span_cut(line, '"'));
    while (starts_with(*line, '"')) {
        *line = span_after(*line, 1);
        buffer_add_char(out, '"');
        buffer_add(out, span_cut(line, '"'));
    }
    span_cut(line, separator);
    return span_after(buffer_span(out), start);
}

/*
 * IIS separates fields with spaces, and writes a space in a header as '+'. CloudFront separates
 * them with tabs, and percent-encodes a header once or twice.
 */
static struct span decode_header(struct parser *parser, struct span value, char separator) {
    value = parser_percent_decode(parser, value, separator == ' ');
    return separator == '\t' ? parser_percent_decode(parser, value, false) : value;
}

bool read_w3c(struct parser *parser, struct span line) {
    if (!parser->columns)
        return false;
    char separator = span_has(line, '\t') ? '\t' : ' ';
    for (size_t i = 0; i < parser->columns->count; i++) {
        const struct field_meaning *meaning = &parser->columns->meanings[i];
        if (line.size == 0)
            return false;
        bool is_quoted = starts_with(line, '"');
        struct span value =
            is_quoted ? cut_quoted(parser, &line, separator) : span_cut(&line, separator);
        if (meaning->header.size > 0 && !is_quoted)
            value = decode_header(parser, value, separator);
        fields_add(parser, meaning, value);
    }
    return true;
}
