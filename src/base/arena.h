/* Memory that is handed out in pieces and freed all at once. */
#pragma once

#include <glib.h>

#include "text/span.h"

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);

/* The memory is zeroed, and aligned for any pointer or 64-bit number. */
void *arena_alloc(struct arena *arena, size_t size);
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))

/* Returns a NUL-terminated copy. */
char *arena_copy(struct arena *arena, struct span text);

/* Arranges for `release(object)` to be called when the arena is freed. Returns `object`. */
void *arena_adopt(struct arena *arena, void *object, void (*release)(void *));

/* These return a hash table and an array that are freed with the arena. */
GHashTable *arena_new_table(struct arena *arena, GHashFunc hash, GEqualFunc equal);
GPtrArray *arena_new_array(struct arena *arena);

/* The hash and equality functions for a table whose keys are pointers to spans. */
guint span_key_hash(gconstpointer key);
gboolean span_keys_equal(gconstpointer a, gconstpointer b);
