/* The lines of a file, which may be gzipped. */
#pragma once

#include <zlib.h>

#include "base/buffer.h"

struct lines {
    gzFile file;
    struct buffer bytes;
    uint64_t number;  /* of the last line given */
    bool is_too_long; /* that line was, and so is given as empty */
    bool has_ended;
    const char *error; /* why it ended early, or NULL */
};

/* It takes over `fd`. */
struct lines lines_open(int fd);
void lines_close(struct lines *lines);

/* The line is without its newline, and good until the next call. Returns false at the end. */
bool lines_next(struct lines *lines, struct span *line);
