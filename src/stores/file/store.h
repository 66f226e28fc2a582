/* The file store: counters in a file that all processes of a machine map. Threads may share it. */
#pragma once

#include "core/store.h"
#include "stores/file/layout.h"
#include "stores/memory/clock.h"
#include "stores/memory/table.h"

#define FILE_DEFAULT_SIZE ((size_t)32 << 20)

struct file_store {
    struct store store;
    struct file_table table;
    struct steady_clock clock;
    int descriptor; /* its lock tells other processes that the file is in use */
    struct file_header *mapping;
    size_t size;
};

/* In open.c. `size` is for a new file. After LG_ERROR_FILE, errno has the cause. */
lg_status lg_file_store_open(struct file_store *file, const char *path, size_t size);
void lg_file_store_close(struct file_store *file);

/* The store's `run`. A request has up to LG_MAX_CHECKS checks. */
bool lg_file_store_run(struct store *store, struct store_call *call);

lg_status lg_file_store_statistics(struct file_store *file, struct table_statistics *statistics);
