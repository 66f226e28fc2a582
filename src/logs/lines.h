/*
 * Reads a file line by line. The file may be compressed. If it is a JSON array, or has objects that
 * span several lines, each object counts as a line.
 */
#pragma once

#include <zlib.h>

#include "base/buffer.h"

#define MAX_LOG_LINE ((size_t)1 << 20)
#define LINE_TOO_LONG "it is longer than 1 MiB"

struct lines {
    uint64_t count;    /* of the lines returned */
    uint64_t number;   /* at which the last of them begins in the file, counted from 1 */
    bool is_too_long;  /* that line exceeded MAX_LOG_LINE, and was returned empty */
    const char *error; /* why reading stopped before the end of the file, or NULL */

    /* The rest belongs to lines.c. */
    gzFile file;
    off_t size;
    char *input;
    struct archive *archive;
    bool has_ended, has_objects;
    struct span unread;   /* of the latest block */
    struct buffer joined; /* a line that spans blocks */
    uint64_t line_feeds;
    size_t depth;
    bool is_in_string, is_escaped;
};

/*
 * Takes ownership of `fd`, which lines_close() closes. It reads no more than `size` bytes, unless
 * that is negative. The struct must not move afterwards.
 */
void lines_open(struct lines *lines, int fd, off_t size);
void lines_close(struct lines *lines);

/* How much of the file has been read. */
static inline off_t lines_offset(const struct lines *lines) {
    return gzoffset(lines->file);
}

/* Returns false at the end. The line may end in a line feed, and is valid until the next call. */
bool lines_next(struct lines *lines, struct span *line);
