/*
 * Fuzzes the rows in a file of unsent usage, bypassing its checksum. What has been read must be the
 * same after it has been saved and read again.
 */
#include "records/spool.h"

#include <glib/gstdio.h>
#include <sodium.h>

#include "support.h"

static void keep_rows(uint64_t batch, struct usage_table *rows, void *result) {
    usage_table_sort(rows);
    *(struct usage_table **)result = rows;
}

static void write_chunk(const char *path, struct span rows) {
    struct buffer file = {0};
    uint64_t numbers[] = {GUINT64_TO_LE(RECORDS_FORMAT), GUINT64_TO_LE(rows.size)};
    unsigned char digest[16];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)rows.data, rows.size, NULL, 0);
    buffer_add(&file, SPAN("LGUSAGE\n"));
    buffer_add(&file, (struct span){(const char *)numbers, sizeof numbers});
    buffer_add(&file, (struct span){(const char *)digest, sizeof digest});
    buffer_add(&file, rows);
    g_assert_true(g_file_set_contents_full(path, file.data, (gssize)buffer_size(&file),
                                           G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    buffer_free(&file);
}

void fuzz(struct span input) {
    g_autofree char *folder = g_dir_make_tmp("lifeguard-fuzz-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "0000000000000001", NULL);
    struct spool *spool = spool_new(folder, ".");
    g_autoptr(usage_table_t) first = NULL;
    g_autoptr(usage_table_t) second = NULL;
    write_chunk(path, input);
    g_assert_true(spool_load(spool, keep_rows, &first) && spool_save(spool, 1, first, false) &&
                  spool_load(spool, keep_rows, &second));
    const GPtrArray *before = usage_table_rows(first);
    const GPtrArray *after = usage_table_rows(second);
    g_assert_true(before->len == after->len);
    for (guint i = 0; i < before->len; i++) {
        const struct usage_row *a = before->pdata[i];
        const struct usage_row *b = after->pdata[i];
        g_assert_true(span_equal(a->key, b->key) &&
                      memcmp(&a->sums, &b->sums, sizeof a->sums) == 0);
        g_assert_true(usage_key_split(a->key).fields[FIELD_MODEL].size < a->key.size);
    }
    spool_remove(spool, 1);
    spool_free(spool);
    g_rmdir(folder);
}
