/* A file is opened when its time comes, so there may be thousands. */
#include "logs/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "logs/lines.h"
#include "logs/queue.h"

#define MAX_DISORDER_US (5 * LG_MINUTE)
/* Past this, less disorder is put right. */
#define MAX_QUEUED_BYTES ((size_t)1 << 30)
#define EXAMPLES 5
#define PROGRESS_EVERY 65536
#define LINE_BITS 40

struct file {
    const char *name;
    const char *path; /* NULL for standard input */
    uint64_t rank;
    off_t size; /* 0 unless it is a regular file */
    struct lines lines;
    struct parser *parser;
    struct log_entry *first, *second; /* until its time comes */
    uint64_t probed_lines;
    int64_t read_us;    /* of the last entry read */
    int64_t reached_us; /* by the last two, so that one line with a wrong date misleads nothing */
};

struct logs {
    const struct log_inputs *inputs;
    GPtrArray *files; /* by their first times */
    guint begun;
    GPtrArray *open;
    struct entry_queue queue;
    struct log_entry *given;
    uint64_t given_count;
    off_t total_size, finished_size;
    bool has_unknown_size;
    const char *last_problem;
    struct log_troubles troubles;
};

static int open_input(const char *path) {
    return path ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
}

static bool open_file(const struct logs *logs, struct file *file) {
    struct stat status;
    int fd = open_input(file->path);
    if (fd < 0)
        return false;
    file->size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    file->lines = lines_open(fd);
    file->parser = g_new0(struct parser, 1);
    file->parser->json_names = (const char *const *)logs->inputs->json_names;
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
    g_autofree char *name = printable(span_of(file->name));
    json_array_append_new(logs->troubles.warnings, json_sprintf("%s %s.", name, problem));
}

/* A query, or JSON's members, may hold a secret. */
static void skip(struct logs *logs, const struct file *file, struct span line,
                 const char *problem) {
    logs->last_problem = problem;
    if (logs->troubles.skipped_lines++ >= EXAMPLES)
        return;
    g_autofree char *name = printable(span_of(file->name));
    line = span_before(span_before(span_before(line, '?'), '='), '{');
    g_autofree char *text = printable(span_first(line, 80));
    json_array_append_new(logs->troubles.examples, json_pack("{s:s,s:I,s:s,s:s}", "file", name,
                                                             "line", (json_int_t)file->lines.number,
                                                             "problem", problem, "text", text));
}

static struct log_entry *read_entry(struct logs *logs, struct file *file) {
    for (struct span line; lines_next(&file->lines, &line);) {
        const char *problem = "it is longer than 1 MiB";
        enum line_kind kind =
            file->lines.is_too_long ? LINE_UNREADABLE : parser_read(file->parser, line, &problem);
        if (kind == LINE_BLANK || file->lines.number <= file->probed_lines)
            continue;
        if (kind == LINE_UNREADABLE) {
            skip(logs, file, line, problem);
        } else if (logs->given && file->parser->entry.time_us < logs->given->time_us) {
            logs->troubles.late_lines++;
            skip(logs, file, line, "it is over five minutes out of order");
        } else {
            file->reached_us = MIN(file->read_us, file->parser->entry.time_us);
            file->read_us = file->parser->entry.time_us;
            return entry_copy(&file->parser->entry);
        }
    }
    return NULL;
}

/* Finds its first entries. Returns a message to free, or NULL. */
static char *probe(struct logs *logs, struct file *file) {
    logs->last_problem = NULL;
    if (!open_file(logs, file))
        return g_strdup_printf("cannot read %s: %s", file->name, strerror(errno));
    file->first = read_entry(logs, file);
    file->second = file->first ? read_entry(logs, file) : NULL;
    file->probed_lines = file->lines.number;
    if (!file->first && file->lines.error)
        return g_strdup_printf("cannot read %s: %s", file->name, file->lines.error);
    if (!file->first && logs->last_problem)
        return g_strdup_printf(
            "%s has no line that can be read. The last was skipped as %s. A log is "
            "plain or gzipped UTF-8, and " LOG_FORMAT_NAMES,
            file->name, logs->last_problem);
    if (!file->first)
        warn(logs, file, "is empty");
    logs->total_size += file->size;
    logs->has_unknown_size |= file->first && file->size == 0;
    if (file->path && file->size > 0)
        close_file(file);
    return NULL;
}

/* The order in which they were given changes nothing. */
static int compare_files(gconstpointer first, gconstpointer second) {
    const struct file *a = *(struct file *const *)first;
    const struct file *b = *(struct file *const *)second;
    return a->reached_us != b->reached_us ? (a->reached_us > b->reached_us) * 2 - 1
                                          : strcmp(a->name, b->name);
}

static const char *path_of(const struct log_inputs *inputs, size_t index) {
    const char *path = inputs->paths ? inputs->paths[index] : inputs->names[index];
    return strcmp(path, "-") == 0 ? NULL : path;
}

struct logs *logs_open(const struct log_inputs *inputs, char **error) {
    struct logs *logs = g_new(struct logs, 1);
    *logs = (struct logs){.inputs = inputs,
                          .files = g_ptr_array_new_with_free_func(free_file),
                          .open = g_ptr_array_new(),
                          .troubles = {.examples = json_array(), .warnings = json_array()}};
    for (size_t i = 0; inputs->names[i] && !*error; i++) {
        struct file *file = g_new(struct file, 1);
        *file = (struct file){
            .name = inputs->names[i], .path = path_of(inputs, i), .read_us = INT64_MAX};
        *error = probe(logs, file);
        if (file->first)
            g_ptr_array_add(logs->files, file);
        else
            free_file(file);
    }
    if (!*error && logs->files->len == 0)
        *error = g_strdup("the log has no requests. A log is " LOG_FORMAT_NAMES);
    if (*error) {
        logs_close(logs);
        return NULL;
    }
    g_ptr_array_sort(logs->files, compare_files);
    return logs;
}

void logs_close(struct logs *logs) {
    g_ptr_array_unref(logs->open);
    g_ptr_array_unref(logs->files);
    queue_free(&logs->queue);
    json_decref(logs->troubles.examples);
    json_decref(logs->troubles.warnings);
    g_free(logs->given);
    g_free(logs);
}

/* The one that is furthest behind, or NULL once all have ended. */
static struct file *hindmost(const struct logs *logs) {
    struct file *found = logs->begun < logs->files->len ? logs->files->pdata[logs->begun] : NULL;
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

static void advance(struct logs *logs, struct file *file) {
    if (file->first) {
        file->rank = (uint64_t)logs->begun++ << LINE_BITS;
        queue_push(&logs->queue, g_steal_pointer(&file->first), file->rank);
        if (file->second)
            queue_push(&logs->queue, g_steal_pointer(&file->second), file->rank | 1);
        g_ptr_array_add(logs->open, file);
        if (!file->parser && !open_file(logs, file))
            end_file(logs, file, strerror(errno));
        return;
    }
    struct log_entry *entry = read_entry(logs, file);
    if (entry)
        queue_push(&logs->queue, entry, file->rank | file->lines.number);
    else
        end_file(logs, file, file->lines.error);
}

GPtrArray *logs_sample(struct logs *logs) {
    for (struct file *file; logs->queue.count < LOG_SAMPLE_SIZE &&
                            logs->queue.bytes < MAX_QUEUED_BYTES && (file = hindmost(logs));)
        advance(logs, file);
    GPtrArray *sample = g_ptr_array_new();
    queue_list(&logs->queue, sample);
    for (guint i = logs->begun; i < logs->files->len; i++)
        g_ptr_array_add(sample, ((struct file *)logs->files->pdata[i])->first);
    return sample;
}

static void show_progress(const struct logs *logs) {
    off_t done = logs->finished_size;
    for (guint i = 0; i < logs->open->len; i++)
        done += gzoffset(((struct file *)logs->open->pdata[i])->lines.file);
    logs->inputs->show_progress(logs->has_unknown_size ? -1
                                                       : (double)done / (double)logs->total_size);
}

const struct log_entry *logs_next(struct logs *logs) {
    struct entry_queue *queue = &logs->queue;
    for (struct file *file;
         (file = hindmost(logs)) && queue->bytes < MAX_QUEUED_BYTES &&
         (queue->count == 0 || queue_first(queue)->time_us >= file->reached_us - MAX_DISORDER_US);)
        advance(logs, file);
    g_free(logs->given);
    logs->given = queue->count > 0 ? queue_pop(queue) : NULL;
    if (++logs->given_count % PROGRESS_EVERY == 0 && logs->inputs->show_progress)
        show_progress(logs);
    return logs->given;
}

const struct log_troubles *logs_troubles(const struct logs *logs) {
    return &logs->troubles;
}

/* The copy has no name, so it goes with the process however that ends. */
static char *copy_aside(const char *path) {
    int from = open_input(path);
    FILE *copy = from >= 0 ? tmpfile() : NULL;
    char bytes[BUFSIZ];
    ssize_t size = -1;
    while (copy && (size = read(from, bytes, sizeof bytes)) > 0 &&
           fwrite(bytes, (size_t)size, 1, copy) == 1) {
    }
    int kept = size == 0 && fflush(copy) == 0 ? dup(fileno(copy)) : -1;
    int error = errno;
    if (copy)
        fclose(copy);
    if (from >= 0)
        close(from);
    errno = error;
    return kept >= 0 ? g_strdup_printf("/proc/self/fd/%d", kept) : NULL;
}

bool logs_make_rereadable(struct log_inputs *inputs, char **error) {
    char **paths = g_new0(char *, g_strv_length(inputs->names) + 1);
    for (size_t i = 0; inputs->names[i] && !*error; i++) {
        const char *path = path_of(inputs, i);
        paths[i] =
            path && g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_strdup(path) : copy_aside(path);
        if (!paths[i])
            *error = g_strdup_printf("cannot read %s: %s", inputs->names[i], strerror(errno));
    }
    inputs->paths = paths;
    return !*error;
}
