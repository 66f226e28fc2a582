#include "logs/lines.h"

#include <archive.h>
#include <errno.h>

#define READ_SIZE ((off_t)1 << 16)
#define DAMAGED "its compressed data is damaged or cut short"

/*
 * zlib decodes gzip, and passes other files through. libarchive's own decoder would not check the
 * CRC, and would lose the last block of a file that is cut short.
 */
static la_ssize_t read_input(struct archive *archive, void *context, const void **bytes) {
    struct lines *lines = context;
    bool is_bounded = lines->size >= 0 && gzdirect(lines->file);
    off_t wanted = is_bounded ? MIN(READ_SIZE, lines->size - gztell(lines->file)) : READ_SIZE;
    int size = gzread(lines->file, lines->input, (unsigned)wanted);
    int code = Z_OK;
    if (size <= 0)
        gzerror(lines->file, &code);
    if (code != Z_OK)
        lines->error = code == Z_ERRNO ? g_strerror(errno) : DAMAGED;
    *bytes = lines->input;
    return MAX(size, 0);
}

static void end_reading(struct lines *lines, int result) {
    lines->has_ended = true;
    if (result != ARCHIVE_EOF && !lines->error)
        lines->error = DAMAGED;
}

static bool read_block(struct lines *lines) {
    while (lines->unread.size == 0 && !lines->has_ended) {
        const void *bytes;
        size_t size;
        int result = archive_read_data_block(lines->archive, &bytes, &size, &(la_int64_t){0});
        if (result == ARCHIVE_OK)
            lines->unread = (struct span){bytes, size};
        else
            end_reading(lines, result);
    }
    return lines->unread.size > 0;
}

/* Whether it begins with "[{", or with a "{" that is alone on its line. */
static bool begins_with_objects(struct span text) {
    text = span_trim(text);
    if (span_starts_nocase(text, SPAN("[")))
        return span_starts_nocase(span_trim(span_after(text, 1)), SPAN("{"));
    return span_equal(span_trim(span_before(text, '\n')), SPAN("{"));
}

void lines_open(struct lines *lines, int fd, off_t size) {
    *lines = (struct lines){.file = gzdopen(fd, "rb"),
                            .size = size,
                            .input = g_malloc(READ_SIZE),
                            .archive = archive_read_new()};
    struct archive *archive = lines->archive;
    if (!archive || !lines->file)
        g_error("out of memory");
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    int result = archive_read_open(archive, lines, NULL, read_input, NULL);
    if (result == ARCHIVE_OK)
        result = archive_read_next_header(archive, &(struct archive_entry *){NULL});
    if (result != ARCHIVE_OK)
        end_reading(lines, result);
    if (read_block(lines)) {
        lines->unread = without_byte_order_mark(lines->unread);
        lines->has_objects = begins_with_objects(lines->unread);
    }
}

void lines_close(struct lines *lines) {
    if (!lines->archive)
        return;
    archive_read_free(g_steal_pointer(&lines->archive));
    gzclose(lines->file);
    g_free(lines->input);
    buffer_free(&lines->joined);
}

/* These two set `size` to what the line has of the unread bytes. They return true if it ends there.
 */
static bool find_line_end(struct lines *lines, size_t *size) {
    size_t end = span_find(lines->unread, '\n');
    bool has_end = end < lines->unread.size;
    *size = end + has_end;
    lines->line_feeds += has_end;
    return has_end;
}

static bool find_object_end(struct lines *lines, size_t *size) {
    for (*size = 0; *size < lines->unread.size;) {
        char c = lines->unread.data[(*size)++];
        lines->line_feeds += c == '\n';
        if (lines->is_in_string) {
            /* A string cannot span lines, so a stray quote spoils only its own object. */
            lines->is_in_string = c != '\n' && (c != '"' || lines->is_escaped);
            lines->is_escaped = c == '\\' && !lines->is_escaped;
            continue;
        }
        lines->is_in_string = c == '"';
        lines->depth += c == '{';
        if (c == '}' && (lines->depth == 0 || --lines->depth == 0))
            return true;
    }
    return false;
}

static void skip_to_object(struct lines *lines) {
    while (read_block(lines) && span_has(SPAN("[], \t\r\n"), lines->unread.data[0])) {
        lines->line_feeds += lines->unread.data[0] == '\n';
        lines->unread = span_after(lines->unread, 1);
    }
}

bool lines_next(struct lines *lines, struct span *line) {
    if (lines->has_objects)
        skip_to_object(lines);
    buffer_clear(&lines->joined);
    lines->is_too_long = false;
    lines->number = lines->line_feeds + 1;
    lines->count++;
    bool is_whole = false;
    while (!is_whole && read_block(lines)) {
        size_t size;
        is_whole = (lines->has_objects ? find_object_end : find_line_end)(lines, &size);
        *line = span_first(lines->unread, size);
        lines->unread = span_after(lines->unread, size);
        lines->is_too_long |= buffer_size(&lines->joined) + size - is_whole > MAX_LOG_LINE;
        if (lines->is_too_long)
            buffer_clear(&lines->joined);
        else if (is_whole && buffer_size(&lines->joined) == 0)
            return true;
        else
            buffer_add(&lines->joined, *line);
    }
    *line = buffer_span(&lines->joined);
    if (!is_whole && lines->line_feeds == 0 && span_has(span_trim(*line), '\r'))
        lines->error = "its lines end in CR alone, where LF or CRLF is needed";
    return is_whole || (!lines->error && (line->size > 0 || lines->is_too_long));
}
