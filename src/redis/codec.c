#include "redis/codec.h"

#include <endian.h>
#include <glib.h>
#include <pthread.h>
#include <sodium.h>

#include "base/embed.h"
#include "core/counter.h"

#define FORMAT_VERSION "1"
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define TAG_SIZE 22
#define SCOPE_BYTES 12
#define SCOPE_SIZE 16
#define HEAD_SIZE 32
#define ANSWER_NUMBERS 8
#define ANSWER_SIZE (1 + ANSWER_NUMBERS * sizeof(double))

EMBED(embedded_script, SCRIPT_PATH)

struct span script_text(void) {
    return embedded_script();
}

static const char *script_sha1;

static void digest_script(void) {
    script_sha1 = g_compute_checksum_for_string(G_CHECKSUM_SHA1, script_text().data,
                                                (gssize)script_text().size);
}

static struct span script_digest(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, digest_script);
    return span_of(script_sha1);
}

struct digest digest_of(struct span client, const unsigned char secret[32]) {
    struct digest digest;
    crypto_generichash_state state;
    crypto_generichash_init(&state, secret, sodium_is_zero(secret, 32) ? 0 : 32, sizeof digest);
    crypto_generichash_update(&state, (const unsigned char *)FORMAT_VERSION, 1);
    crypto_generichash_update(&state, (const unsigned char *)client.data, client.size);
    crypto_generichash_final(&state, digest.bytes, sizeof digest);
    return digest;
}

/* Redis's CRC-16 of the text between the key's braces. */
unsigned digest_slot(const struct digest *digest) {
    char tag[TAG_SIZE + 1];
    sodium_bin2base64(tag, sizeof tag, digest->bytes, sizeof *digest, BASE64);
    unsigned crc = 0;
    for (size_t i = 0; i < TAG_SIZE; i++) {
        unsigned top = (crc >> 8 ^ (unsigned char)tag[i]) & 0xff;
        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return crc % CLUSTER_SLOTS;
}

static void add_length(struct buffer *out, char type, size_t length) {
    buffer_add_char(out, type);
    buffer_add_number(out, length);
    buffer_add(out, SPAN("\r\n"));
}

void command_begin(struct buffer *out, size_t arguments) {
    add_length(out, '*', arguments);
}

void command_add(struct buffer *out, struct span argument) {
    add_length(out, '$', argument.size);
    buffer_add(out, argument);
    buffer_add(out, SPAN("\r\n"));
}

static void add_base64(struct buffer *out, const void *bytes, size_t size, size_t text_size) {
    sodium_bin2base64(buffer_reserve(out, text_size + 1), text_size + 1, bytes, size, BASE64);
    out->end += text_size;
}

/* The braces put all of a client's keys in one slot. */
static void add_key(struct buffer *out, struct span prefix, const struct check *check) {
    const struct span before = SPAN(":" FORMAT_VERSION ":{");
    const struct span between = SPAN("}:");
    add_length(out, '$', prefix.size + before.size + TAG_SIZE + between.size + SCOPE_SIZE);
    buffer_add(out, prefix);
    buffer_add(out, before);
    add_base64(out, check->client, sizeof(struct digest), TAG_SIZE);
    buffer_add(out, between);
    add_base64(out, check->scope.bytes, SCOPE_BYTES, SCOPE_SIZE);
    buffer_add(out, SPAN("\r\n"));
}

/* Lua has only doubles. Every number is exact in one, but for LG_NEVER and LG_ANY_TIME. */
static void add_numbers(struct buffer *out, const int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        union {
            double real;
            uint64_t bits;
        } number = {(double)numbers[i]};
        uint64_t bits = htole64(number.bits);
        buffer_add(out, (struct span){(const char *)&bits, sizeof bits});
    }
}

static int64_t number_at(const char *bytes, size_t index) {
    union {
        uint64_t bits;
        double real;
    } number;
    memcpy(&number, bytes + index * sizeof number, sizeof number);
    number.bits = le64toh(number.bits);
    return number.real >= 0 && number.real < 0x1p62 ? (int64_t)number.real : LG_NEVER;
}

static int64_t detail_of(const struct check *check) {
    if (check->rate.algorithm == ALGORITHM_IN_FLIGHT)
        return (int64_t)check->lease;
    return check->operation == OPERATION_REFUND ? check->charged_at_us : check->max_delay_us;
}

static void add_check(struct buffer *out, const struct check *check) {
    const struct rate *rate = &check->rate;
    const char kinds[] = {(char)check->operation, (char)rate->algorithm, (char)check->shadow};
    const struct calendar_window *window = &rate->window;
    const int64_t numbers[] = {(int64_t)rate->count, (int64_t)rate->capacity, rate->period_us,
                               (int64_t)check->cost, check->ban_us,           detail_of(check)};
    const int64_t edges[] = {window->previous_start_us, window->start_us, window->end_us,
                             window->next_end_us};
    buffer_add(out, (struct span){kinds, sizeof kinds});
    add_numbers(out, numbers, G_N_ELEMENTS(numbers));
    if (rate->algorithm == ALGORITHM_QUOTA)
        add_numbers(out, edges, G_N_ELEMENTS(edges));
}

/* A decision's first byte says how often it is repeated, for the keys that follow. */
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
    uint32_t size = htole32((uint32_t)count);
    size_t start = buffer_size(&batch->input);
    buffer_add_char(&batch->input, 0);
    buffer_add(&batch->input, (struct span){(const char *)&size, sizeof size});
    buffer_add_char(&batch->input, (char)may_pass);
    for (size_t i = 0; i < count; i++) {
        add_key(&batch->keys, span_of(prefix), &checks[i]);
        add_check(&batch->input, &checks[i]);
    }
    batch->key_count += count;
    merge_repeat(batch, start);
}

void batch_write(struct batch *batch, bool with_script, struct buffer *out) {
    char count[24];
    g_snprintf(count, sizeof count, "%zu", batch->key_count);
    command_begin(out, batch->key_count + 4);
    command_add(out, with_script ? SPAN("EVAL") : SPAN("EVALSHA"));
    command_add(out, with_script ? script_text() : script_digest());
    command_add(out, span_of(count));
    buffer_add(out, buffer_span(&batch->keys));
    command_add(out, buffer_span(&batch->input));
    buffer_clear(&batch->keys);
    buffer_clear(&batch->input);
    batch->key_count = 0;
}

void batch_free(struct batch *batch) {
    buffer_free(&batch->keys);
    buffer_free(&batch->input);
}

bool answer_cut_time(struct span *answer, int64_t *now_us) {
    if (answer->size < sizeof(double))
        return false;
    *now_us = number_at(answer->data, 0);
    *answer = span_after(*answer, sizeof(double));
    return *now_us <= MAX_TIME;
}

static void read_verdict(const char *bytes, struct check *check, struct sighting *sighting) {
    const char *numbers = bytes + 1;
    check->verdict = (struct verdict){.allowed = number_at(numbers, 1) == 0,
                                      .remaining = (uint64_t)number_at(numbers, 0),
                                      .retry_after_us = number_at(numbers, 1),
                                      .reset_after_us = number_at(numbers, 2),
                                      .delay_us = number_at(numbers, 3),
                                      .at_us = number_at(numbers, 4),
                                      .banned_us = number_at(numbers, 5)};
    *sighting = (struct sighting){bytes[0], (uint64_t)number_at(numbers, 6),
                                  (uint64_t)number_at(numbers, 7)};
    if (check->rate.algorithm == ALGORITHM_QUOTA)
        check->rate.window = calendar_window_by(check->rate.window, check->verdict.at_us);
}

static uint64_t cut_unsigned(const char **bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, *bytes, size);
    *bytes += size;
    return le64toh(number);
}

/* A take has passed, and left this at the head of its key's value. */
static void read_head(const char *bytes, struct check *check, struct sighting *sighting) {
    struct counter counter = {.stamp_us = (int64_t)cut_unsigned(&bytes, 7)};
    counter.amount = cut_unsigned(&bytes, 5);
    counter.extra = cut_unsigned(&bytes, 6);
    cut_unsigned(&bytes, 7);
    struct ring_entry all = {(int64_t)cut_unsigned(&bytes, 7), counter.amount};
    counter.ring = (struct ring){.entries = &all, .room = 1, .length = 1};
    if (check->rate.algorithm == ALGORITHM_QUOTA)
        check->rate.window = calendar_window_by(check->rate.window, counter.stamp_us);
    check->verdict = (struct verdict){.allowed = true};
    lg_counter_describe(&counter, check);
    *sighting = (struct sighting){true, counter.amount,
                                  algorithm_has_ring(check->rate.algorithm)
                                      ? (uint64_t)check->verdict.reset_after_us
                                      : counter.extra};
}

const char *answer_cut_decision(struct span *answer, struct check *checks,
                                struct sighting *sightings, size_t count) {
    if (span_starts_nocase(*answer, SPAN("-")) && span_has(*answer, '\0'))
        return span_cut(answer, '\0').data + 1;
    if (span_starts_nocase(*answer, SPAN("=")) && answer->size > HEAD_SIZE && count == 1) {
        if (checks)
            read_head(answer->data + 1, checks, sightings);
        *answer = span_after(*answer, 1 + HEAD_SIZE);
        return NULL;
    }
    if (!span_starts_nocase(*answer, SPAN("+")) || answer->size < 1 + count * ANSWER_SIZE)
        return "the script's answer makes no sense";
    for (size_t i = 0; checks && i < count; i++)
        read_verdict(answer->data + 1 + i * ANSWER_SIZE, &checks[i], &sightings[i]);
    *answer = span_after(*answer, 1 + count * ANSWER_SIZE);
    return NULL;
}
