/*
 * Damages a store file that has counters of every algorithm. The file must either be refused and
 * left as it is, or give answers that are within the limits.
 *
 * An input is a list of changes to single bytes. One can also mend the checksum of its slot, which
 * damage seldom does, so that the checks behind the checksum are reached. Such damage may also be
 * reported later, by a call.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "stores/file/slots.h"
#include "stores/file/store.h"
#include "support.h"

#define NOW (INT64_C(1798200000) * LG_SECOND)
#define CAPACITY 10
#define CLIENTS 3
#define MENDS_CHECKSUM 0x80

struct change {
    uint8_t region; /* an index into REGIONS, perhaps with MENDS_CHECKSUM */
    uint8_t offset[2];
    uint8_t value;
};

struct image {
    char header[FILE_HEADER_SIZE];
    struct file_segment segment;
};

enum { HEADER, SEGMENT_HEAD, SLOTS, ENTRIES };

static const struct {
    size_t start, size;
} REGIONS[] = {
    [HEADER] = {0, sizeof(struct file_header)},
    [SEGMENT_HEAD] = {offsetof(struct image, segment), 256},
    [SLOTS] = {offsetof(struct image, segment.slots),
               FEWEST_FILE_SLOTS * sizeof(struct table_slot)},
    [ENTRIES] = {offsetof(struct image, segment.entries), 64 * sizeof(struct ring_entry)},
};

static struct image sound, damaged, *mapped;
static char path[32];
static bool has_mended;

static lg_status open_store(struct file_store *file) {
    lg_status status = lg_file_store_open(file, path, sizeof(struct image));
    /* With a fixed key, an input hits the same counters in every run. */
    memset(file->table.hash_key, 0, sizeof file->table.hash_key);
    return status;
}

static void run_on_all(struct file_store *file, enum operation operation, int64_t now_us) {
    static const struct calendar_window DAY = {0, NOW - LG_HOUR, NOW + 23 * LG_HOUR,
                                               NOW - 25 * LG_HOUR, NOW + 47 * LG_HOUR};
    for (int i = 0; i < CLIENTS * ALGORITHM_BAN; i++) {
        struct check check = {
            .operation = operation,
            .rate = {i / CLIENTS, CAPACITY, CAPACITY, LG_DAY, calendar_window_by(DAY, now_us)},
            .client = &i,
            .client_size = sizeof i,
            .cost = 1,
            .lease = (uint64_t)(now_us - NOW) / LG_SECOND + 1,
            .charged_at_us = LG_ANY_TIME,
            .max_delay_us = LG_DAY,
            .ban_us = operation == OPERATION_BAN ? LG_MINUTE : 0};
        if (operation == OPERATION_BAN && i % CLIENTS > 0)
            continue;
        struct store_call call = {&check, 1, .has_time = true, .time_us = now_us};
        lg_file_store_run(&file->store, &call);
        if (call.error == LG_ERROR_DAMAGED && has_mended)
            continue;
        const struct verdict *verdict = &check.verdict;
        g_assert_cmpint(call.error, ==, LG_OK);
        g_assert_cmpuint(verdict->remaining, <=, CAPACITY);
        g_assert_cmpint(MIN(verdict->reset_after_us, verdict->retry_after_us), >=, 0);
    }
}

static void create_file(void) {
    int fd = memfd_create("store", 0);
    g_snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct file_store file;
    g_assert_true(open_store(&file) == LG_OK);
    for (int i = 0; i < 3; i++)
        run_on_all(&file, OPERATION_TAKE, NOW + i * LG_SECOND);
    run_on_all(&file, OPERATION_BAN, NOW + 3 * LG_SECOND);
    lg_file_store_close(&file);
    mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    g_assert_true(mapped != MAP_FAILED);
    sound = *mapped;
}

static void apply(struct change change) {
    size_t region = change.region % G_N_ELEMENTS(REGIONS);
    size_t offset = (size_t)(change.offset[0] << 8 | change.offset[1]) % REGIONS[region].size;
    ((uint8_t *)&damaged)[REGIONS[region].start + offset] = change.value;
    struct table_slot *slot = &damaged.segment.slots[offset / sizeof *slot];
    if (region == SLOTS && change.region & MENDS_CHECKSUM && slot->id) {
        lg_file_write_slot(&damaged.segment, slot, *slot);
        has_mended = true;
    }
}

void fuzz(struct span input) {
    if (!mapped)
        create_file();
    damaged = sound;
    has_mended = false;
    for (struct change change; input.size >= sizeof change;
         input = span_after(input, sizeof change)) {
        memcpy(&change, input.data, sizeof change);
        apply(change);
    }
    *mapped = damaged;
    /* A file that is marked as being created was never in use, so it is no case of damage. */
    struct file_header header;
    memcpy(&header, damaged.header, sizeof header);
    if (header.state == FILE_BEING_CREATED)
        return;
    struct file_store file = {0};
    if (open_store(&file) != LG_OK) {
        g_assert_true(memcmp((void *)mapped, (void *)&damaged, sizeof damaged) == 0);
        return;
    }
    for (enum operation operation = OPERATION_TAKE; operation <= OPERATION_REFUND; operation++)
        run_on_all(&file, operation, NOW + (10 + operation) * LG_SECOND);
    run_on_all(&file, OPERATION_TAKE, NOW + 2 * LG_HOUR);
    lg_file_store_close(&file);
    if (open_store(&file) == LG_OK)
        lg_file_store_close(&file);
    else
        g_assert_true(has_mended);
}
