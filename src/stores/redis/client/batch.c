#include "stores/redis/client/batch.h"

#include <glib.h>
#include <pthread.h>

static const char *script_sha1;

static void digest_script(void) {
    script_sha1 = g_compute_checksum_for_string(G_CHECKSUM_SHA1, lg_redis_script(), -1);
}

static struct span script_digest(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, digest_script);
    return span_of(script_sha1);
}

static void add_key(struct buffer *out, struct span prefix, const struct check *check) {
    resp_add_number(out, '$', (int64_t)prefix.size + REDIS_KEY_SUFFIX_SIZE);
    buffer_add(out, prefix);
    lg_redis_write_key_suffix(buffer_reserve(out, REDIS_KEY_SUFFIX_SIZE + 1), check);
    out->end += REDIS_KEY_SUFFIX_SIZE;
    buffer_add(out, SPAN("\r\n"));
}

/*
 * If the decision at `start` equals the one before it, drops it and raises that one's repeat count.
 * The script then decodes the numbers once for all the clients of one rule.
 */
static void merge_repeat(struct batch *batch, size_t start) {
    struct span input = buffer_span(&batch->input);
    unsigned char *repeats = (unsigned char *)batch->input.data + batch->last_start;
    if (start > 0 && *repeats < UCHAR_MAX &&
        span_equal(span_after(span_first(input, start), batch->last_start + 1),
                   span_after(input, start + 1))) {
        ++*repeats;
        buffer_truncate(&batch->input, start);
    } else {
        batch->last_start = start;
    }
}

void batch_add(struct batch *batch, const char *prefix, const struct check *checks, size_t count,
               bool may_pass) {
    size_t start = buffer_size(&batch->input);
    char *decision = buffer_reserve(&batch->input, REDIS_MAX_DECISION_SIZE(count));
    batch->input.end += lg_redis_write_decision(decision, checks, count, may_pass);
    for (size_t i = 0; i < count; i++) {
        add_key(&batch->keys, span_of(prefix), &checks[i]);
        uint32_t index = GUINT32_TO_LE(++batch->key_count);
        if (lg_redis_may_be_long(&checks[i]))
            buffer_add(&batch->long_keys, (struct span){(const char *)&index, sizeof index});
    }
    merge_repeat(batch, start);
}

void batch_add_exchange(struct batch *batch, const char *prefix, const struct check *check,
                        const struct redis_exchange *exchange) {
    batch->last_start = buffer_size(&batch->input);
    char *out = buffer_reserve(&batch->input, REDIS_MAX_EXCHANGE_SIZE);
    batch->input.end += lg_redis_write_exchange(out, check, exchange);
    add_key(&batch->keys, span_of(prefix), check);
    add_key(&batch->keys, span_of(prefix),
            &(struct check){.client = check->client, .scope = exchange->receipt});
    batch->key_count += 2;
}

void batch_write(struct batch *batch, bool with_script, struct buffer *out) {
    char count[24];
    g_snprintf(count, sizeof count, "%zu", batch->key_count);
    resp_add_array(out, batch->key_count + 5);
    resp_add_bulk(out, with_script ? SPAN("EVAL") : SPAN("EVALSHA"));
    resp_add_bulk(out, with_script ? span_of(lg_redis_script()) : script_digest());
    resp_add_bulk(out, span_of(count));
    buffer_add(out, buffer_span(&batch->keys));
    resp_add_bulk(out, buffer_span(&batch->input));
    resp_add_bulk(out, buffer_span(&batch->long_keys));
    buffer_clear(&batch->long_keys);
    buffer_clear(&batch->keys);
    buffer_clear(&batch->input);
    batch->key_count = 0;
}

void batch_free(struct batch *batch) {
    buffer_free(&batch->keys);
    buffer_free(&batch->long_keys);
    buffer_free(&batch->input);
}
