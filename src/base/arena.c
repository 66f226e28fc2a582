#include "base/arena.h"

/* Each block is twice as large as the last, so that an arena with little in it stays small. */
#define FIRST_BLOCK_SIZE ((size_t)2 << 10)
#define MAX_BLOCK_SIZE ((size_t)64 << 10)

struct owned {
    void *object;
    void (*release)(void *);
};

struct arena {
    GArray *owned;
    char *block;
    size_t block_size, block_left;
};

struct arena *arena_new(void) {
    struct arena *arena = g_new0(struct arena, 1);
    arena->owned = g_array_new(FALSE, FALSE, sizeof(struct owned));
    return arena;
}

void arena_free(struct arena *arena) {
    /* Release the newest objects first, because they may point into older blocks. */
    for (guint i = arena->owned->len; i-- > 0;) {
        struct owned owned = g_array_index(arena->owned, struct owned, i);
        owned.release(owned.object);
    }
    g_array_unref(arena->owned);
    g_free(arena);
}

void *arena_adopt(struct arena *arena, void *object, void (*release)(void *)) {
    struct owned owned = {object, release};
    if (object)
        g_array_append_val(arena->owned, owned);
    return object;
}

void *arena_alloc(struct arena *arena, size_t size) {
    size = (MAX(size, 1) + 7) & ~(size_t)7;
    if (size > MAX_BLOCK_SIZE / 4)
        return arena_adopt(arena, g_malloc0(size), g_free);
    if (size > arena->block_left) {
        arena->block_size =
            CLAMP(2 * MAX(arena->block_size, size), FIRST_BLOCK_SIZE, MAX_BLOCK_SIZE);
        arena->block = arena_adopt(arena, g_malloc0(arena->block_size), g_free);
        arena->block_left = arena->block_size;
    }
    arena->block_left -= size;
    return arena->block + arena->block_left;
}

char *arena_copy(struct arena *arena, struct span text) {
    char *copy = arena_alloc(arena, text.size + 1);
    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    return copy;
}

static void free_table(void *table) {
    g_hash_table_unref(table);
}

GHashTable *arena_new_table(struct arena *arena, GHashFunc hash, GEqualFunc equal) {
    return arena_adopt(arena, g_hash_table_new(hash, equal), free_table);
}

static void free_array(void *array) {
    g_ptr_array_unref(array);
}

GPtrArray *arena_new_array(struct arena *arena) {
    return arena_adopt(arena, g_ptr_array_new(), free_array);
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
