/*
 * Creates and opens a store file. Two bytes of it serve as locks, which the kernel frees when a
 * process dies. One lets a single process open the file at a time. Each process that has it open
 * shares the other, so a newcomer can tell that it is alone. It then sets up the segments' locks,
 * whose state means nothing after a reboot, and starts the clock at Unix time.
 *
 * Nothing is written to an existing file until all of it has been checked.
 */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "stores/file/lock.h"
#include "stores/file/repair.h"
#include "stores/file/store.h"
#include "stores/memory/store.h"

enum { OPENING_BYTE, IN_USE_BYTE };

#define OPENING_WAIT_STEP_US LG_MILLISECOND
#define OPENING_WAIT_STEPS 30000

static lg_status status_of_errno(void) {
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? LG_ERROR_DISK_FULL
                                                                : LG_ERROR_FILE;
}

/* The lock belongs to the open file, so it also works between two stores of one process. */
static lg_status lock_byte(int descriptor, off_t byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (fcntl(descriptor, F_OFD_SETLK, &lock) == 0)
        return LG_OK;
    return errno == EAGAIN || errno == EACCES ? LG_ERROR_BUSY : LG_ERROR_FILE;
}

static lg_status wait_to_open(int descriptor) {
    struct timespec step = timespec_of(OPENING_WAIT_STEP_US);
    lg_status status = lock_byte(descriptor, OPENING_BYTE, F_WRLCK);
    for (int i = 0; status == LG_ERROR_BUSY && i < OPENING_WAIT_STEPS; i++) {
        nanosleep(&step, NULL);
        status = lock_byte(descriptor, OPENING_BYTE, F_WRLCK);
    }
    return status;
}

static size_t size_of_file(const struct file_header *header) {
    return FILE_HEADER_SIZE + header->segment_count * sizeof(struct file_segment);
}

static void compute_header_checksum(const struct file_header *header, unsigned char checksum[16]) {
    crypto_generichash(checksum, sizeof header->checksum, (const unsigned char *)header,
                       offsetof(struct file_header, checksum), NULL, 0);
}

static lg_status make_header(struct file_header *header, size_t size) {
    size_t segments = (size - FILE_HEADER_SIZE) / sizeof(struct file_segment);
    *header = (struct file_header){.version = FILE_VERSION,
                                   .segment_count = segments > 0 ? (uint32_t)segments : 1,
                                   .state = FILE_BEING_CREATED};
    memcpy(header->magic, FILE_MAGIC, sizeof header->magic);
    if (getentropy(header->hash_key, sizeof header->hash_key) != 0)
        return LG_ERROR_RANDOM;
    compute_header_checksum(header, header->checksum);
    return LG_OK;
}

static lg_status read_header(int descriptor, size_t size, struct file_header *header) {
    *header = (struct file_header){0};
    if (pread(descriptor, header, sizeof *header, 0) < 0)
        return LG_ERROR_FILE;
    if (memcmp(header->magic, FILE_MAGIC,
               size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return LG_ERROR_NOT_A_STORE;
    if (header->version > FILE_VERSION)
        return LG_ERROR_NEWER;
    if (size < sizeof *header)
        return LG_ERROR_TRUNCATED;
    unsigned char checksum[sizeof header->checksum];
    compute_header_checksum(header, checksum);
    if (memcmp(checksum, header->checksum, sizeof checksum) != 0 || header->segment_count == 0 ||
        size > size_of_file(header) ||
        (header->state != FILE_READY && header->state != FILE_BEING_CREATED))
        return LG_ERROR_DAMAGED;
    return header->state == FILE_READY && size < size_of_file(header) ? LG_ERROR_TRUNCATED : LG_OK;
}

/* A write to a hole in a mapped file would kill the process once the disk is full. */
static lg_status allocate(int descriptor, size_t size) {
    int error;
    do
        error = posix_fallocate(descriptor, 0, (off_t)size);
    while (error == EINTR);
    errno = error;
    return error ? status_of_errno() : LG_OK;
}

static lg_status map_file(struct file_store *file, const struct file_header *header) {
    void *mapping =
        mmap(NULL, size_of_file(header), PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0);
    if (mapping == MAP_FAILED)
        return LG_ERROR_FILE;
    file->mapping = mapping;
    file->size = size_of_file(header);
    file->table.segments = (void *)((char *)mapping + FILE_HEADER_SIZE);
    file->table.segment_count = header->segment_count;
    memcpy(file->table.hash_key, header->hash_key, sizeof header->hash_key);
    /* Reading ahead would fill memory with the unused parts of the segments. */
    madvise(mapping, file->size, MADV_RANDOM);
    return LG_OK;
}

/* The header is written first, so that the next process can finish if this one is killed. */
static lg_status create(struct file_store *file, const struct file_header *header) {
    /* A write beyond this limit raises a signal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size_of_file(header))
        return LG_ERROR_DISK_FULL;
    lg_status status = pwrite(file->descriptor, header, sizeof *header, 0) == sizeof *header
                           ? allocate(file->descriptor, size_of_file(header))
                           : status_of_errno();
    if (status != LG_OK)
        return ftruncate(file->descriptor, 0) == 0 ? status : LG_ERROR_FILE;
    status = map_file(file, header);
    if (status != LG_OK)
        return status;
    for (uint32_t i = 0; i < header->segment_count; i++) {
        file->table.segments[i].mark = SEGMENT_MARK;
        file->table.segments[i].size = FEWEST_FILE_SLOTS;
    }
    if (fdatasync(file->descriptor) != 0)
        return status_of_errno();
    file->mapping->state = FILE_READY;
    return fdatasync(file->descriptor) == 0 ? LG_OK : status_of_errno();
}

/* Returns false if the system does not say. */
static bool read_boot_id(char *boot_id, size_t room) {
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_known = read(descriptor, boot_id, room) > 0;
    close(descriptor);
    return is_known;
}

static lg_status open_alone(struct file_store *file, const struct file_header *header) {
    lg_status status = header->state == FILE_READY
                           ? allocate(file->descriptor, size_of_file(header))
                           : create(file, header);
    if (status == LG_OK && !file->mapping)
        status = map_file(file, header);
    if (status != LG_OK)
        return status;
    char boot_id[sizeof header->boot_id] = {0};
    bool may_have_lost_power = !read_boot_id(boot_id, sizeof boot_id) ||
                               memcmp(boot_id, header->boot_id, sizeof boot_id) != 0;
    struct file_segment *first = file->table.segments;
    struct file_segment *end = first + header->segment_count;
    for (struct file_segment *segment = first; segment < end; segment++)
        if (!lg_file_segment_is_sound(segment, may_have_lost_power || segment->is_changing))
            return LG_ERROR_DAMAGED;

    for (struct file_segment *segment = first; segment < end; segment++) {
        lg_file_reset_lock(segment);
        if (may_have_lost_power && !segment->is_changing)
            lg_file_repair(segment);
    }
    file->clock = steady_clock_start();
    file->mapping->lock_kind = OWN_LOCK_KIND;
    file->mapping->clock_offset_us = file->clock.offset_us;
    memcpy(file->mapping->boot_id, boot_id, sizeof boot_id);
    return LG_OK;
}

static lg_status open_beside_others(struct file_store *file, const struct file_header *header) {
    file->clock.offset_us = header->clock_offset_us;
    if (header->state != FILE_READY || header->clock_offset_us > MAX_TIME ||
        header->clock_offset_us < -clock_read_us(CLOCK_MONOTONIC))
        return LG_ERROR_DAMAGED;
    if (header->lock_kind != OWN_LOCK_KIND)
        return LG_ERROR_OTHER_LIBC;
    lg_status status = map_file(file, header);
    for (uint32_t i = 0; status == LG_OK && i < header->segment_count; i++) {
        struct file_segment *segment = &file->table.segments[i];
        status = lg_file_lock(segment);
        if (status != LG_OK)
            break;
        status = lg_file_segment_is_sound(segment, false) ? LG_OK : LG_ERROR_DAMAGED;
        lg_file_unlock(segment);
    }
    return status;
}

static lg_status open_in_turn(struct file_store *file, size_t new_size) {
    struct stat about;
    if (fstat(file->descriptor, &about) != 0)
        return LG_ERROR_FILE;
    if (!S_ISREG(about.st_mode))
        return LG_ERROR_NOT_A_STORE;
    bool is_alone = lock_byte(file->descriptor, IN_USE_BYTE, F_WRLCK) == LG_OK;
    struct file_header header;
    lg_status status = is_alone && about.st_size == 0
                           ? make_header(&header, new_size)
                           : read_header(file->descriptor, (size_t)about.st_size, &header);
    if (status == LG_OK)
        status = is_alone ? open_alone(file, &header) : open_beside_others(file, &header);
    if (status == LG_OK)
        return lock_byte(file->descriptor, IN_USE_BYTE, F_RDLCK);
    /* The next process must not take this one for a user of the file. */
    int cause = errno;
    lock_byte(file->descriptor, IN_USE_BYTE, F_UNLCK);
    errno = cause;
    return status;
}

lg_status lg_file_store_open(struct file_store *file, const char *path, size_t size) {
    if (size < TABLE_MIN_CAP || size > TABLE_MAX_CAP)
        return LG_ERROR_MEMORY_CAP;
    *file = (struct file_store){
        .store = {lg_file_store_run, lg_system_time, lg_system_clock_step, false},
        .descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
    if (file->descriptor < 0)
        return status_of_errno();
    lg_status status = wait_to_open(file->descriptor);
    if (status == LG_OK)
        status = open_in_turn(file, size);
    int cause = errno;
    lock_byte(file->descriptor, OPENING_BYTE, F_UNLCK);
    if (status != LG_OK)
        lg_file_store_close(file);
    errno = cause;
    return status;
}

void lg_file_store_close(struct file_store *file) {
    if (file->mapping)
        munmap(file->mapping, file->size);
    close(file->descriptor);
}
