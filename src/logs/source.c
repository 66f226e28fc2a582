#include "logs/source.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_standard_input(const struct log_source *source) {
    return strcmp(source->name, "-") == 0;
}

int log_source_open(const struct log_source *source) {
    if (source->copy)
        return lseek(fileno(source->copy), 0, SEEK_SET) < 0 ? -1 : dup(fileno(source->copy));
    return is_standard_input(source) ? dup(STDIN_FILENO) : open(source->name, O_RDONLY);
}

bool log_source_can_be_reopened(const struct log_source *source) {
    return source->copy ||
           (!is_standard_input(source) && g_file_test(source->name, G_FILE_TEST_IS_REGULAR));
}

/* The copy has no name on disk, so it disappears however the process ends. */
static bool make_copy(struct log_source *source) {
    int from = log_source_open(source);
    source->copy = from >= 0 ? tmpfile() : NULL;
    char bytes[BUFSIZ];
    ssize_t size = -1;
    while (source->copy && (size = read(from, bytes, sizeof bytes)) > 0 &&
           fwrite(bytes, (size_t)size, 1, source->copy) == 1)
        continue;
    bool is_done = size == 0 && fflush(source->copy) == 0;
    int cause = errno;
    if (from >= 0)
        close(from);
    errno = cause;
    return is_done;
}

bool log_source_freeze(struct log_source *source) {
    struct stat about;
    if (is_standard_input(source))
        return make_copy(source);
    /* Reading will say what is wrong with it. */
    if (stat(source->name, &about) != 0 || S_ISDIR(about.st_mode))
        return true;
    if (!S_ISREG(about.st_mode))
        return make_copy(source);
    source->size = about.st_size;
    return true;
}

void log_source_clear(struct log_source *source) {
    if (source->copy)
        fclose(source->copy);
}
