/* The public calls that make, describe and free a store. */
#include <pthread.h>
#include <stdlib.h>

#include "library/handles.h"
#include "stores/file/store.h"
#include "stores/memory/store.h"

struct store_handle {
    lg_store handle;
    union {
        struct memory_store memory;
        struct file_store file;
    };
};

/*
 * A child has only the thread that forked, so a lock that another thread held would never be freed,
 * and its segment would stay half changed. A fork therefore waits until it holds every lock of
 * every store in memory. A file needs none of this, as the parent's thread goes on and unlocks it
 * for both.
 */
static pthread_mutex_t stores_lock = PTHREAD_MUTEX_INITIALIZER;
static lg_store *stores_in_memory;
static bool watches_forks;

static void before_fork(void) {
    pthread_mutex_lock(&stores_lock);
    for (lg_store *store = stores_in_memory; store; store = store->next_in_memory)
        lg_table_lock_all(store->memory->table);
}

static void after_fork(void) {
    for (lg_store *store = stores_in_memory; store; store = store->next_in_memory)
        lg_table_unlock_all(store->memory->table);
    pthread_mutex_unlock(&stores_lock);
}

static void watch_forks(void) {
    watches_forks = pthread_atfork(before_fork, after_fork, after_fork) == 0;
}

static lg_status open_in_memory(struct store_handle *store, size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lg_status status =
        watches_forks ? lg_memory_store_open(&store->memory, bytes) : LG_ERROR_MEMORY;
    if (status != LG_OK)
        return status;
    store->handle.memory = &store->memory;
    store->handle.counters = &store->memory.store;
    pthread_mutex_lock(&stores_lock);
    store->handle.next_in_memory = stores_in_memory;
    stores_in_memory = &store->handle;
    pthread_mutex_unlock(&stores_lock);
    return LG_OK;
}

static lg_status open_in_file(struct store_handle *store, const char *path, size_t bytes) {
    store->handle.file = &store->file;
    store->handle.counters = &store->file.store;
    return lg_file_store_open(&store->file, path, bytes);
}

/* Without a path, the store is in memory. */
static lg_status make_store(const char *path, const lg_store_config *config, lg_store **result) {
    if (!result)
        return LG_ERROR_ARGUMENT;
    *result = NULL;
    lg_store_config own = LG_STORE_CONFIG_INIT;
    lg_status status =
        config ? lg_struct_read(&own, sizeof own, FIRST_STORE_CONFIG_SIZE, config, config->size)
               : LG_OK;
    if (status != LG_OK)
        return status;
    if (own.memory_bytes == 0)
        own.memory_bytes = path ? FILE_DEFAULT_SIZE : TABLE_DEFAULT_CAP;
    struct store_handle *store = malloc(sizeof *store);
    if (!store)
        return LG_ERROR_MEMORY;
    store->handle = (lg_store){.config = own};
    status = path ? open_in_file(store, path, own.memory_bytes)
                  : open_in_memory(store, own.memory_bytes);
    if (status == LG_OK)
        *result = &store->handle;
    else
        free(store);
    return status;
}

lg_status lg_store_new(const lg_store_config *config, lg_store **store) {
    return make_store(NULL, config, store);
}

lg_status lg_store_open(const char *path, const lg_store_config *config, lg_store **store) {
    if (store)
        *store = NULL;
    return path ? make_store(path, config, store) : LG_ERROR_ARGUMENT;
}

void lg_store_free(lg_store *store) {
    if (store && store->file) {
        lg_file_store_close(store->file);
    } else if (store) {
        pthread_mutex_lock(&stores_lock);
        lg_store **link = &stores_in_memory;
        while (*link != store)
            link = &(*link)->next_in_memory;
        *link = store->next_in_memory;
        pthread_mutex_unlock(&stores_lock);
        lg_memory_store_close(store->memory);
    }
    free(store);
}

lg_status lg_store_statistics(lg_store *store, lg_statistics *statistics) {
    if (!store || !statistics)
        return LG_ERROR_ARGUMENT;
    if (!struct_size_is_valid(statistics->size, FIRST_STATISTICS_SIZE))
        return LG_ERROR_SIZE;
    struct table_statistics table;
    lg_status status = store->file ? lg_file_store_statistics(store->file, &table) : LG_OK;
    if (status != LG_OK)
        return status;
    if (!store->file)
        table = lg_table_statistics(store->memory->table);
    lg_statistics ours = {.keys = table.keys,
                          .used_bytes = table.bytes,
                          .max_bytes = store->file ? store->file->size : store->config.memory_bytes,
                          .evictions = table.evictions,
                          .repairs = table.repairs};
    lg_struct_write(statistics, statistics->size, &ours, sizeof ours);
    return LG_OK;
}
