/* The parsers of the formats, and what they share. Only this folder includes it. */
#pragma once

#include "logs/parser.h"

/* Each of these returns false if the line is not in its format. These four fill in the entry. */
bool read_common(struct parser *parser, struct span line);
bool read_haproxy(struct parser *parser, struct span line);
bool read_envoy(struct parser *parser, struct span line);
bool read_alb(struct parser *parser, struct span line);

/* A fast path for the usual line: an IPv4 client, no user, no wrapper. It also sets `peer`. */
bool read_plain_common(struct parser *parser, struct span line);

/* These call fields_add() instead. */
bool read_w3c(struct parser *parser, struct span line);
bool read_logfmt(struct parser *parser, struct span line);
bool read_proxy_manager(struct parser *parser, struct span line);
bool read_given_format(struct parser *parser, struct span line);
/* Returns an error message, or NULL. */
const char *read_json(struct parser *parser, struct span line);

void read_w3c_directive(struct parser *parser, struct span line);

/* fields.c: an entry from named fields. The value must last until the next line. */
void fields_begin(struct parser *parser);
void fields_add(struct parser *parser, const struct field_meaning *meaning, struct span value);
/* Whether the line only carries another, which is its ROLE_MESSAGE. */
bool fields_are_of_wrapper(const struct parser *parser);
/* Fills in the entry. Returns an error message, or NULL. */
const char *fields_finish(struct parser *parser);

/* Logs write "-" for a missing value. This returns an empty span for that, and otherwise `text`. */
static inline struct span unless_dash(struct span text) {
    return span_first(text, text.size == 1 && text.data[0] == '-' ? 0 : text.size);
}

static inline bool starts_with(struct span text, char c) {
    return text.size > 0 && text.data[0] == c;
}

/* decoding.c: each result lasts until the next line. */
struct span parser_copy(struct parser *parser, struct span text);
struct span parser_join(struct parser *parser, struct span first, char between, struct span second);
struct span parser_percent_decode(struct parser *parser, struct span text, bool plus_is_space);
/* Decodes the escapes of nginx and Apache, such as \" and \x22. */
struct span parser_unescape(struct parser *parser, struct span text);
/* Returns a buffer to which `size` bytes can be added without moving what it holds. */
struct buffer *parser_room(struct parser *parser, size_t size);
void parser_forget_texts(struct parser *parser);
/* The index of the first quote that no backslash escapes, or the text's size. */
size_t find_closing_quote(struct span text);

/* parser.c. Headers beyond MAX_LOG_FIELDS are dropped. */
void parser_add_header(struct parser *parser, struct span name, struct span value);
void parser_set_status(struct parser *parser, struct span digits);
/* An absolute URL, such as "http://example.com/a", also sets the host. */
void parser_set_target(struct parser *parser, struct span target);
void parser_set_request_line(struct parser *parser, struct span line);

/*
 * times.c: these set the entry's time, or return false. A time without a zone is UTC. The common
 * format is "29/Jan/2025:00:00:13 +0000".
 */
bool parser_set_common_time(struct parser *parser, struct span text);
bool parser_set_iso_time(struct parser *parser, struct span text);
/* Either of those, or a Unix time in seconds, milliseconds, microseconds or nanoseconds. */
bool parser_set_any_time(struct parser *parser, struct span text);
bool parser_set_time_parts(struct parser *parser, struct tm parts);
/* Removes the digits that follow a second's decimal point, and returns their value. */
int64_t cut_fraction_us(struct span *text);

/* An entry has this time until its line has given one. */
#define NO_TIME INT64_MIN
