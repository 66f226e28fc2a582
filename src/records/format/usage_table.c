#include "records/format/usage_table.h"

#include "base/arena.h"
#include "base/keyed_hash.h"
#include "base/log.h"

/* Room for about two million rows. */
#define MAX_TABLE_BYTES ((size_t)256 << 20)
#define INDEX_BYTES_PER_ROW 32
#define BYTES_WHEN_EMPTY ((size_t)8 << 10)

#define FIRST_SLOT_COUNT 256
#define CACHE_LINE 64

/* The index is not a GHashTable, because that cannot fetch the memory of several rows at once. */
struct usage_table {
    struct arena *arena;
    struct usage_row **slots; /* open addressing with linear probing, at most half full */
    size_t slot_count;        /* a power of two */
    GPtrArray *rows;
    size_t bytes;
};

static void add_saturating(int64_t *sum, int64_t more) {
    if (__builtin_add_overflow(*sum, more, sum))
        *sum = more > 0 ? INT64_MAX : INT64_MIN;
}

void usage_sums_add(struct usage_sums *sums, struct usage_sums more) {
    add_saturating(&sums->requests, more.requests);
    add_saturating(&sums->refused, more.refused);
    add_saturating(&sums->cost, more.cost);
    add_saturating(&sums->input_tokens, more.input_tokens);
    add_saturating(&sums->output_tokens, more.output_tokens);
}

void usage_sums_pack(struct buffer *out, struct usage_sums sums) {
    const int64_t numbers[] = {GINT64_TO_LE(sums.requests), GINT64_TO_LE(sums.refused),
                               GINT64_TO_LE(sums.cost), GINT64_TO_LE(sums.input_tokens),
                               GINT64_TO_LE(sums.output_tokens)};
    buffer_add(out, (struct span){(const char *)numbers, PACKED_SUMS_SIZE});
}

struct usage_sums usage_sums_unpack(const char *bytes) {
    int64_t numbers[PACKED_SUMS_SIZE / sizeof(int64_t)];
    memcpy(numbers, bytes, PACKED_SUMS_SIZE);
    return (struct usage_sums){GINT64_FROM_LE(numbers[0]), GINT64_FROM_LE(numbers[1]),
                               GINT64_FROM_LE(numbers[2]), GINT64_FROM_LE(numbers[3]),
                               GINT64_FROM_LE(numbers[4])};
}

struct usage_key usage_key_split(struct span key) {
    struct usage_key parts;
    for (size_t i = 0; i < KEY_FIELDS; i++)
        parts.fields[i] = span_cut(&key, '\0');
    return parts;
}

void usage_key_add_name(struct buffer *key, struct span name) {
    g_autofree char *escaped =
        g_utf8_validate_len(name.data, name.size, NULL) ? NULL : printable(name);
    buffer_add(key, escaped ? span_of(escaped) : name);
}

int usage_keys_compare(struct span a, struct span b) {
    return memcmp(a.data, b.data, MIN(a.size, b.size)) ?: (a.size > b.size) - (a.size < b.size);
}

struct usage_table *usage_table_new(void) {
    struct usage_table *table = g_new(struct usage_table, 1);
    struct arena *arena = arena_new();
    *table = (struct usage_table){arena, g_new0(struct usage_row *, FIRST_SLOT_COUNT),
                                  FIRST_SLOT_COUNT, arena_new_array(arena), BYTES_WHEN_EMPTY};
    return table;
}

void usage_table_free(struct usage_table *table) {
    arena_free(table->arena);
    g_free(table->slots);
    g_free(table);
}

static struct usage_row **first_slot(const struct usage_table *table, const struct usage_row *row) {
    return &table->slots[row->hash & (table->slot_count - 1)];
}

/* Returns the slot of the row with the same key, or else the free slot where it belongs. */
static struct usage_row **find_slot(const struct usage_table *table, const struct usage_row *row) {
    struct usage_row **slot = first_slot(table, row);
    while (*slot && !((*slot)->hash == row->hash && span_equal((*slot)->key, row->key)))
        slot = slot + 1 < table->slots + table->slot_count ? slot + 1 : table->slots;
    return slot;
}

static void grow_index(struct usage_table *table) {
    g_free(table->slots);
    table->slot_count *= 2;
    table->slots = g_new0(struct usage_row *, table->slot_count);
    for (guint i = 0; i < table->rows->len; i++)
        *find_slot(table, table->rows->pdata[i]) = table->rows->pdata[i];
}

static bool add_row(struct usage_table *table, const struct usage_row *more) {
    struct usage_row **slot = find_slot(table, more);
    if (*slot) {
        usage_sums_add(&(*slot)->sums, more->sums);
        return true;
    }
    if (table->bytes >= MAX_TABLE_BYTES)
        return false;
    struct usage_row *row = *slot = arena_alloc(table->arena, sizeof *row + more->key.size);
    *row = *more;
    row->key.data = memcpy(row + 1, more->key.data, more->key.size);
    g_ptr_array_add(table->rows, row);
    table->bytes += sizeof *row + row->key.size + INDEX_BYTES_PER_ROW;
    if (table->rows->len > table->slot_count / 2)
        grow_index(table);
    return true;
}

bool usage_table_add(struct usage_table *table, struct span key, struct usage_sums sums) {
    return add_row(table, &(struct usage_row){key, sums, keyed_hash(key)});
}

size_t usage_table_add_group(struct usage_table *table, struct usage_row *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        rows[i].hash = rows[i].hash ?: keyed_hash(rows[i].key);
        __builtin_prefetch(first_slot(table, &rows[i]));
    }
    for (size_t i = 0; i < count; i++) {
        const char *row = (const char *)*first_slot(table, &rows[i]);
        for (size_t at = 0; row && at < sizeof *rows + rows[i].key.size; at += CACHE_LINE)
            __builtin_prefetch(row + at);
    }
    size_t dropped = 0;
    for (size_t i = 0; i < count; i++)
        dropped += !add_row(table, &rows[i]);
    return dropped;
}

size_t usage_table_merge(struct usage_table *table, const struct usage_table *more) {
    size_t dropped = 0;
    for (guint next = 0; next < more->rows->len;) {
        struct usage_row group[USAGE_GROUP_SIZE];
        size_t count = 0;
        while (count < USAGE_GROUP_SIZE && next < more->rows->len)
            group[count++] = *(const struct usage_row *)more->rows->pdata[next++];
        dropped += usage_table_add_group(table, group, count);
    }
    return dropped;
}

const GPtrArray *usage_table_rows(const struct usage_table *table) {
    return table->rows;
}

static int compare_rows(gconstpointer a, gconstpointer b) {
    return usage_keys_compare((*(struct usage_row *const *)a)->key,
                              (*(struct usage_row *const *)b)->key);
}

void usage_table_sort(struct usage_table *table) {
    g_ptr_array_sort(table->rows, compare_rows);
}

size_t usage_table_bytes(const struct usage_table *table) {
    return table->bytes;
}
