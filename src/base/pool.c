#include "base/pool.h"

#define BLOCK_SIZE ((size_t)64 << 10)

struct owned {
    void *object;
    void (*release)(void *);
};

struct pool {
    GArray *owned;
    char *block;
    size_t block_left;
};

struct pool *pool_new(void) {
    struct pool *pool = g_new0(struct pool, 1);
    pool->owned = g_array_new(FALSE, FALSE, sizeof(struct owned));
    return pool;
}

void pool_free(struct pool *pool) {
    /* Newest first: an object may point into older blocks. */
    for (guint i = pool->owned->len; i-- > 0;) {
        struct owned owned = g_array_index(pool->owned, struct owned, i);
        owned.release(owned.object);
    }
    g_array_unref(pool->owned);
    g_free(pool);
}

void *pool_adopt(struct pool *pool, void *object, void (*release)(void *)) {
    struct owned owned = {object, release};
    if (object)
        g_array_append_val(pool->owned, owned);
    return object;
}

void *pool_alloc(struct pool *pool, size_t size) {
    size = (MAX(size, 1) + 7) & ~(size_t)7;
    if (size > BLOCK_SIZE / 4)
        return pool_adopt(pool, g_malloc0(size), g_free);
    if (size > pool->block_left) {
        pool->block = pool_adopt(pool, g_malloc0(BLOCK_SIZE), g_free);
        pool->block_left = BLOCK_SIZE;
    }
    pool->block_left -= size;
    return pool->block + pool->block_left;
}

char *pool_copy(struct pool *pool, struct span text) {
    char *copy = pool_alloc(pool, text.size + 1);
    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    return copy;
}

static void free_table(void *table) {
    g_hash_table_unref(table);
}

GHashTable *pool_new_table(struct pool *pool, GHashFunc hash, GEqualFunc equal) {
    return pool_adopt(pool, g_hash_table_new(hash, equal), free_table);
}

static void free_array(void *array) {
    g_ptr_array_unref(array);
}

GPtrArray *pool_new_array(struct pool *pool) {
    return pool_adopt(pool, g_ptr_array_new(), free_array);
}

guint span_key_hash(gconstpointer key) {
    const struct span *span = key;
    guint hash = 0;
    for (size_t i = 0; i < span->size; i++)
        hash = hash * 16777619 ^ (unsigned char)span->data[i];
    return hash;
}

gboolean span_keys_equal(gconstpointer a, gconstpointer b) {
    return span_equal(*(const struct span *)a, *(const struct span *)b);
}
