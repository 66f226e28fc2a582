/* Memory that is handed out in pieces and freed all at once. */
#pragma once

#include <glib.h>

#include "base/span.h"

struct pool;

struct pool *pool_new(void);
void pool_free(struct pool *pool);

/* Zeroed, and aligned for any pointer or 64-bit number. */
void *pool_alloc(struct pool *pool, size_t size);
#define POOL_NEW(pool, type, count) ((type *)pool_alloc(pool, sizeof(type) * (count)))

/* A copy that ends in NUL. */
char *pool_copy(struct pool *pool, struct span text);

/* Has `release(object)` called when the pool is freed, and returns `object`. */
void *pool_adopt(struct pool *pool, void *object, void (*release)(void *));

/* A table, and an array, that are freed with the pool. */
GHashTable *pool_new_table(struct pool *pool, GHashFunc hash, GEqualFunc equal);
GPtrArray *pool_new_array(struct pool *pool);

/* For a table whose keys point to a span. */
guint span_key_hash(gconstpointer key);
gboolean span_keys_equal(gconstpointer a, gconstpointer b);
