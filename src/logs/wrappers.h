/* Finds a log's own line behind what syslog, a container's runtime or a log drain puts before it.
 */
#pragma once

#include "text/span.h"

struct wrapped_line {
    struct span line;
    struct span time; /* in ISO 8601; empty if the wrapper has none */
    bool is_partial;  /* the line goes on in the next one */
    bool is_doubtful; /* the prefix is only a time, as an unwrapped line may begin too */
};

/* Removes one prefix, or returns false. A wrapper in JSON is found among its fields instead. */
bool unwrap_line(struct span line, struct wrapped_line *wrapped);
