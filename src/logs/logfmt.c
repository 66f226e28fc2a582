/* Finds the fields of a line such as `method=GET path="/" fwd="192.0.2.1"`, as Heroku's router has.
 */
#include "logs/readers.h"

/* With fewer, the line is more likely to be prose that has an equals sign. */
#define FEWEST_PAIRS 3

bool read_logfmt(struct parser *parser, struct span line) {
    size_t pairs = 0;
    for (; line.size > 0; line = span_trim(line)) {
        struct span name = span_before(span_before(line, ' '), '=');
        line = span_after(line, name.size);
        if (!starts_with(line, '=') && pairs == 0)
            return false;
        if (!starts_with(line, '='))
            continue;
        bool is_quoted = starts_with(span_after(line, 1), '"');
        line = span_after(line, 1 + is_quoted);
        struct span value =
            span_first(line, is_quoted ? find_closing_quote(line) : span_find(line, ' '));
        line = span_after(line, MIN(value.size + 1, line.size));
        struct field_meaning meaning = meaning_of_name(name, parser->syntax.field_options);
        fields_add(parser, &meaning, is_quoted ? parser_unescape(parser, value) : value);
        pairs++;
    }
    return pairs >= FEWEST_PAIRS;
}
