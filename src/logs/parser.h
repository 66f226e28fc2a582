/* Parses log lines of any known format, in any wrapper. Each file needs its own parser. */
#pragma once

#include "base/buffer.h"
#include "logs/entry.h"
#include "logs/names.h"
#include "policy/rules/key.h"

#define MAX_LOG_FIELDS 200

/* How to read the logs' lines. Either pointer may be NULL. */
struct log_syntax {
    const char *const *field_options; /* the values of --field */
    GPtrArray *formats;               /* a struct line_format for each --format */
    bool skips_browser_headers; /* nobody reads Referer or User-Agent, so they need not be kept */
};

/* The named fields of one line, by their roles. */
struct line_fields {
    struct span values[ROLE_NONE]; /* `data` is NULL if the line has none */
    unsigned ranks[ROLE_NONE];
    struct span key[MAX_KEY_SOURCES];
    size_t key_size;
    bool has_bad_key;
};

/* The last minute and zone that were parsed, and the result. */
struct cached_minute {
    char text[32];
    int64_t time_us;
};

/* Zero it, and set `syntax`. */
struct parser {
    struct log_syntax syntax;
    struct log_entry entry; /* valid until the next line is parsed */

    /* The rest belongs to the parsers of the formats. */
    struct header headers[MAX_LOG_FIELDS];
    struct line_fields fields;
    struct span wrapper_time;
    struct buffer decoded;  /* texts of the current line, which `entry` may point into */
    GSList *filled_buffers; /* that were `decoded` earlier in the line */
    struct buffer partial;  /* the start of a line that its wrapper has split */
    enum log_format last_format;
    struct cached_minute common_minute, iso_minute;
    struct w3c_columns *columns;
    char date[sizeof "2025-01-29"]; /* from a W3C log's #Date line */
};

enum line_kind { LINE_ENTRY, LINE_BLANK, LINE_UNREADABLE };

/* Parses a line into `parser->entry`. For LINE_UNREADABLE, it sets `*problem` to the reason. */
enum line_kind parser_read(struct parser *parser, struct span line, const char **problem);
void parser_clear(struct parser *parser);
