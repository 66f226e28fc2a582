/* The bytes of a store file, which docs/store-file.md describes. They are a stored format. */
#pragma once

#include <pthread.h>

#include "stores/memory/answer.h"
#include "stores/memory/probing.h"

#define FILE_MAGIC "LGCOUNTS"
#define FILE_VERSION 1
#define FILE_HEADER_SIZE 4096

/* These are far from 0 and from each other, so that damage is not mistaken for either. */
#define FILE_BEING_CREATED UINT32_C(0x4b524f57)
#define FILE_READY UINT32_C(0x59444552)
#define SEGMENT_MARK UINT32_C(0x4d474553)

#define FEWEST_FILE_SLOTS 128
#define MOST_FILE_SLOTS 16384

/* Rings are kept in blocks of one unit, or of a power of two of them. */
#define ENTRIES_IN_A_UNIT 2
#define RING_UNITS 16384

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t segment_count;
    unsigned char hash_key[16];
    unsigned char checksum[16]; /* of the fields above, which never change */
    uint32_t state;

    /* A process that opens the file while no other has it open sets these. */
    uint32_t lock_kind;
    int64_t clock_offset_us;
    char boot_id[40];
};

struct file_segment {
    union {
        pthread_mutex_t mutex;
        char room[64];
    } lock;

    uint32_t mark;
    uint32_t is_changing; /* if it is set when the lock is taken, the last holder died */
    uint32_t size;        /* how many of `slots` are the table; a power of two */
    uint32_t count;
    uint32_t pending_number; /* 0, or 1 more than the index to which `pending` is being copied */
    uint32_t tries_since_purge;
    int64_t bans_end_us;
    struct table_slot pending;

    int64_t purged_at_us;
    uint64_t evictions;
    uint64_t repairs;
    uint64_t unused[5];

    uint64_t used_units[RING_UNITS / 64];
    /* A slot's `tag` is its checksum here, so a client's fingerprint is the `id` alone. */
    struct table_slot slots[MOST_FILE_SLOTS];
    struct ring_entry entries[RING_UNITS * ENTRIES_IN_A_UNIT];
};

_Static_assert(sizeof(struct file_header) == 104, "the header's fields have no gaps");
/* An odd number of cache lines, so the segments' first lines do not compete for the same cache. */
_Static_assert(sizeof(struct file_segment) == 1050816, "a segment's fields have no gaps");

/* A process's view of the file. It has copies of the header's fields, which were checked once. */
struct file_table {
    struct file_segment *segments;
    uint32_t segment_count;
    unsigned char hash_key[16];
};

static inline struct file_segment *file_segment_of(const struct file_table *table, uint64_t id) {
    return &table->segments[(uint64_t)(uint32_t)id * table->segment_count >> 32];
}
