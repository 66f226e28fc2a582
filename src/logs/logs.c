/*
 * Merges the lines of many files by time.
 *
 * Servers log a request when it ends, so even the lines of one file are slightly out of order.
 * Entries therefore pass through a priority queue. The next line is always read from the file that
 * is furthest behind, and the earliest entry leaves the queue only once every file has reached a
 * time more than five minutes after it. A line that is older than the last entry returned can no
 * longer be put in order, so it is skipped and counted. If the log is too busy for the queue to
 * hold five minutes of it, entries leave early, and a line that is less late than that gets a later
 * time.
 *
 * logs_open() reads the first two entries of each file to learn when it starts, and closes it again
 * unless it is a pipe or standard input. The file is reopened only when the merge reaches that
 * time, so thousands of rotated logs need few file descriptors.
 */
#include "logs/logs.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"
#include "config/units.h"
#include "logs/lines.h"
#include "logs/queue.h"

#define MAX_DISORDER_US (5 * LG_MINUTE)
#define MAX_QUEUED_BYTES ((size_t)128 << 20)
#define LOG_SAMPLE_SIZE 20000
#define MAX_EXAMPLES 5
#define PROGRESS_EVERY 65536
/* Entries with equal times are ordered by file and then by line. The line takes the low bits. */
#define LINE_BITS 40

#define KNOWN_LOGS                                                                                 \
    "A log is UTF-8, and may be compressed, but not in a tar or zip file. The known formats are "  \
    "common and combined (Apache, nginx), HAProxy, Envoy, AWS ALB, W3C (IIS, CloudFront), Nginx "  \
    "Proxy Manager, logfmt and JSON. For another, give --format or --field"

struct file {
    const struct log_source *source;
    uint64_t order_base; /* the file's index in the merge, shifted left by LINE_BITS */
    off_t size;          /* 0 unless it is a regular file */
    struct lines lines;
    struct parser *parser;
    struct log_entry *first, *second; /* read ahead, and held until the merge reaches the file */
    uint64_t lines_read_ahead;        /* these are skipped when the file is reopened */
    int64_t last_read_us;             /* the time of the last entry read */
    /* The earlier of the last two entries' times, so one wrong date cannot move the file ahead. */
    int64_t reached_us;
};

struct logs {
    const struct log_inputs *inputs;
    GPtrArray *files;    /* sorted by the time at which they start */
    guint started_count; /* how many of `files` the merge has reached */
    GPtrArray *open;     /* those of them that have not ended */
    struct entry_queue queue;
    struct log_entry *last_returned;
    struct spare_entries spares;
    uint64_t returned_count;
    off_t total_size, finished_size;
    bool has_unknown_size;
    bool has_released_early;
    uint64_t late_lines, moved_lines, named_clients;
    char *first_named_client; /* with its file and line */
    const char *last_problem;
    struct log_troubles troubles;
};

static bool open_file(const struct logs *logs, struct file *file) {
    struct stat status;
    int fd = log_source_open(file->source);
    if (fd < 0)
        return false;
    file->size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    lines_open(&file->lines, fd, file->source->size);
    file->parser = g_new0(struct parser, 1);
    file->parser->syntax = logs->inputs->syntax;
    return true;
}

static void close_file(struct file *file) {
    lines_close(&file->lines);
    if (file->parser)
        parser_clear(file->parser);
    g_free(g_steal_pointer(&file->parser));
}

static void free_file(void *pointer) {
    struct file *file = pointer;
    close_file(file);
    g_free(file->first);
    g_free(file->second);
    g_free(file);
}

static void warn(struct logs *logs, const struct file *file, const char *problem) {
    g_autofree char *name = printable(span_of(file->source->name));
    json_array_append_new(logs->troubles.warnings, json_sprintf("%s %s.", name, problem));
}

/*
 * Counts a skipped line, and keeps the first few as examples. An example is cut at the first '?',
 * '=' or '{', because a query string or a JSON member may hold a secret.
 */
static void skip_line(struct logs *logs, const struct file *file, struct span line,
                      const char *problem) {
    logs->last_problem = problem;
    if (logs->troubles.skipped_lines++ >= MAX_EXAMPLES)
        return;
    g_autofree char *name = printable(span_of(file->source->name));
    line = span_before(span_before(span_before(line, '?'), '='), '{');
    g_autofree char *text = printable(span_first(line, 80));
    json_array_append_new(logs->troubles.examples, json_pack("{s:s,s:I,s:s,s:s}", "file", name,
                                                             "line", (json_int_t)file->lines.number,
                                                             "problem", problem, "text", text));
}

static void note_named_client(struct logs *logs, const struct file *file) {
    if (logs->named_clients++ > 0)
        return;
    g_autofree char *name = printable(span_of(file->source->name));
    g_autofree char *client = printable(span_first(file->parser->entry.texts[LOG_CLIENT], 60));
    logs->first_named_client =
        g_strdup_printf("'%s' in %s:%" G_GUINT64_FORMAT, client, name, file->lines.number);
}

/* Returns false if the entry comes too late to be used. */
static bool put_in_order(struct logs *logs, struct log_entry *entry) {
    int64_t late_us = logs->last_returned ? logs->last_returned->time_us - entry->time_us : 0;
    if (late_us <= 0)
        return true;
    bool is_moved = logs->has_released_early && late_us <= MAX_DISORDER_US;
    *(is_moved ? &logs->moved_lines : &logs->late_lines) += 1;
    entry->time_us += late_us;
    return is_moved;
}

static struct log_entry *read_entry(struct logs *logs, struct file *file) {
    struct log_entry *entry = &file->parser->entry;
    for (struct span line; lines_next(&file->lines, &line);) {
        const char *problem = LINE_TOO_LONG;
        enum line_kind kind =
            file->lines.is_too_long ? LINE_UNREADABLE : parser_read(file->parser, line, &problem);
        if (kind == LINE_BLANK || file->lines.count <= file->lines_read_ahead)
            continue;
        if (kind == LINE_UNREADABLE) {
            skip_line(logs, file, span_trim(line), problem);
        } else if (!put_in_order(logs, entry)) {
            skip_line(logs, file, span_trim(line), "it is over five minutes out of order");
        } else {
            file->reached_us = MIN(file->last_read_us, entry->time_us);
            file->last_read_us = entry->time_us;
            if (entry->has_peer_name)
                note_named_client(logs, file);
            return entry_copy(entry, &logs->spares);
        }
    }
    return NULL;
}

/* Returns NULL, or why the file cannot be read, which the caller frees. */
static char *read_first_entries(struct logs *logs, struct file *file) {
    logs->last_problem = NULL;
    if (!open_file(logs, file))
        return g_strdup(g_strerror(errno));
    file->first = read_entry(logs, file);
    file->second = file->first ? read_entry(logs, file) : NULL;
    file->lines_read_ahead = file->lines.count;
    if (!file->first && file->lines.error)
        return g_strdup(file->lines.error);
    if (!file->first && logs->last_problem)
        return g_strdup_printf("it has no line that can be read. The last was skipped as %s. %s",
                               logs->last_problem, KNOWN_LOGS);
    if (!file->first)
        warn(logs, file, "is empty");
    logs->total_size += file->size;
    logs->has_unknown_size |= file->first && file->size == 0;
    if (log_source_can_be_reopened(file->source))
        close_file(file);
    return NULL;
}

/* The lines of a file that cannot be read do not count as skipped. */
static void add_file(struct logs *logs, const struct log_source *source, GString *errors) {
    struct log_troubles *troubles = &logs->troubles;
    uint64_t skipped_lines = troubles->skipped_lines;
    struct file *file = g_new(struct file, 1);
    *file = (struct file){.source = source, .last_read_us = INT64_MAX};
    g_autofree char *problem = read_first_entries(logs, file);
    if (file->first)
        g_ptr_array_add(logs->files, file);
    else
        free_file(file);
    if (!problem)
        return;
    troubles->skipped_lines = skipped_lines;
    while (json_array_size(troubles->examples) > skipped_lines)
        json_array_remove(troubles->examples, skipped_lines);
    g_autofree char *name = printable(span_of(source->name));
    json_array_append_new(troubles->unread_files, json_string(name));
    json_array_append_new(troubles->warnings, json_sprintf("%s is left out: %s.", name, problem));
    g_string_append_printf(errors, "%scannot read %s: %s", errors->len ? "\n" : "", name, problem);
}

/* Ties go by name, so that the order of the command's arguments does not affect the result. */
static int compare_files(gconstpointer first, gconstpointer second) {
    const struct file *a = *(struct file *const *)first;
    const struct file *b = *(struct file *const *)second;
    return a->reached_us != b->reached_us ? (a->reached_us > b->reached_us) * 2 - 1
                                          : strcmp(a->source->name, b->source->name);
}

void logs_close(struct logs *logs) {
    g_ptr_array_unref(logs->open);
    g_ptr_array_unref(logs->files);
    queue_free(&logs->queue);
    spare_entries_clear(&logs->spares);
    json_decref(logs->troubles.examples);
    json_decref(logs->troubles.unread_files);
    json_decref(logs->troubles.warnings);
    g_free(logs->first_named_client);
    g_free(logs->last_returned);
    g_free(logs);
}

/* Considers the open files and the next one to start. Returns NULL once all files have ended. */
static struct file *file_furthest_behind(const struct logs *logs) {
    struct file *found =
        logs->started_count < logs->files->len ? logs->files->pdata[logs->started_count] : NULL;
    int64_t least_us = found ? found->reached_us : INT64_MAX;
    for (guint i = 0; i < logs->open->len; i++) {
        struct file *file = logs->open->pdata[i];
        if (file->reached_us <= least_us) {
            found = file;
            least_us = file->reached_us;
        }
    }
    return found;
}

static void end_file(struct logs *logs, struct file *file, const char *error) {
    g_autofree char *problem = error ? g_strconcat("was not read to its end: ", error, NULL) : NULL;
    if (problem)
        warn(logs, file, problem);
    logs->finished_size += file->size;
    g_ptr_array_remove(logs->open, file);
    close_file(file);
}

/* Queues the file's next entry, or the two that were read ahead if the file is only starting. */
static void read_into_queue(struct logs *logs, struct file *file) {
    if (file->first) {
        file->order_base = (uint64_t)logs->started_count++ << LINE_BITS;
        queue_push(&logs->queue, g_steal_pointer(&file->first), file->order_base);
        if (file->second)
            queue_push(&logs->queue, g_steal_pointer(&file->second), file->order_base | 1);
        g_ptr_array_add(logs->open, file);
        if (!file->parser && !open_file(logs, file))
            end_file(logs, file, strerror(errno));
        return;
    }
    struct log_entry *entry = read_entry(logs, file);
    if (entry)
        queue_push(&logs->queue, entry, file->order_base | file->lines.count);
    else
        end_file(logs, file, file->lines.error);
}

struct logs *logs_open(const struct log_inputs *inputs, char **error) {
    struct logs *logs = g_new(struct logs, 1);
    *logs = (struct logs){.inputs = inputs,
                          .files = g_ptr_array_new_with_free_func(free_file),
                          .open = g_ptr_array_new(),
                          .troubles = {.examples = json_array(),
                                       .unread_files = json_array(),
                                       .warnings = json_array()}};
    g_autoptr(GString) errors = g_string_new(NULL);
    for (size_t i = 0; i < inputs->count; i++)
        add_file(logs, &inputs->sources[i], errors);
    if (logs->files->len == 0) {
        *error = g_strdup(errors->len ? errors->str : "the log has no requests. " KNOWN_LOGS);
        logs_close(logs);
        return NULL;
    }
    g_ptr_array_sort(logs->files, compare_files);
    for (struct file *file; logs->queue.count < LOG_SAMPLE_SIZE &&
                            logs->queue.bytes < MAX_QUEUED_BYTES &&
                            (file = file_furthest_behind(logs));)
        read_into_queue(logs, file);
    return logs;
}

GPtrArray *logs_sample(const struct logs *logs) {
    GPtrArray *sample = g_ptr_array_new();
    queue_list(&logs->queue, sample);
    for (guint i = logs->started_count; i < logs->files->len; i++)
        g_ptr_array_add(sample, ((struct file *)logs->files->pdata[i])->first);
    return sample;
}

static void add_final_warnings(struct logs *logs) {
    json_t *warnings = logs->troubles.warnings;
    if (logs->late_lines)
        json_array_append_new(
            warnings, json_sprintf("Lines skipped for being over five minutes out of order: %s. "
                                   "Give rotated files as arguments, rather than joined, and "
                                   "reverse a log that has its newest line first.",
                                   number_phrase(logs->late_lines).text));
    if (logs->moved_lines)
        json_array_append_new(
            warnings,
            json_sprintf("The log is too busy to sort five minutes of it. Lines that count "
                         "a little later than their own time: %s.",
                         number_phrase(logs->moved_lines).text));
    if (logs->named_clients)
        json_array_append_new(
            warnings,
            json_sprintf(
                "Lines whose client is not an IP address: %s, such as %s. Each name counts "
                "as one client, and is in no network or range. If that is not the client, "
                "give --format or --field ip=NAME.",
                number_phrase(logs->named_clients).text, logs->first_named_client));
}

static void show_progress(const struct logs *logs) {
    off_t done = logs->finished_size;
    for (guint i = 0; i < logs->open->len; i++)
        done += lines_offset(&((struct file *)logs->open->pdata[i])->lines);
    logs->inputs->show_progress(logs->has_unknown_size ? -1
                                                       : (double)done / (double)logs->total_size);
}

const struct log_entry *logs_next(struct logs *logs) {
    struct entry_queue *queue = &logs->queue;
    for (struct file *file;
         (file = file_furthest_behind(logs)) && queue->bytes < MAX_QUEUED_BYTES &&
         (queue->count == 0 || queue_first(queue)->time_us >= file->reached_us - MAX_DISORDER_US);)
        read_into_queue(logs, file);
    logs->has_released_early |= queue->bytes >= MAX_QUEUED_BYTES;
    entry_recycle(&logs->spares, logs->last_returned);
    logs->last_returned = queue->count > 0 ? queue_pop(queue) : NULL;
    if (!logs->last_returned)
        add_final_warnings(logs);
    if (++logs->returned_count % PROGRESS_EVERY == 0 && logs->inputs->show_progress)
        show_progress(logs);
    return logs->last_returned;
}

const struct log_troubles *logs_troubles(const struct logs *logs) {
    return &logs->troubles;
}
