#include "stores/redis/format/format.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "core/counter.h"

#define FORMAT_VERSION "1"
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
/* The client's digest in base64. It stands between braces, so it is the key's hash tag. */
#define TAG_SIZE 22
/* A key holds this many bytes of the scope, which take SCOPE_SIZE characters in base64. */
#define SCOPE_BYTES 12
#define SCOPE_SIZE 16
/* The fixed fields at the start of a key's value. */
#define HEAD_SIZE 32
/* The result of one check: a byte with these flags, and nine numbers. */
#define HAS_SPENT 1
#define STARTS_BAN 2
#define LIFTS_BAN 4
#define RESULT_SIZE (1 + 9 * sizeof(double))

/* This byte of a decision is 1 if it may pass, and 0 if not. */
#define MODE_OFFSET 5
#define MODE_OF_EXCHANGE 2

/* The first byte of a decision's result says what follows. */
#define RESULT_IS_ERROR '-'    /* a message that ends in NUL */
#define RESULT_IS_HEAD '='     /* a single take has passed: the new head of its key's value */
#define RESULT_IS_VERDICTS '+' /* RESULT_SIZE bytes for each check */

struct client_digest lg_redis_digest(const void *client, size_t size,
                                     const unsigned char secret[32]) {
    return lg_redis_digest_joined("", 0, client, size, secret);
}

struct client_digest lg_redis_digest_joined(const void *head, size_t head_size, const void *client,
                                            size_t size, const unsigned char secret[32]) {
    struct client_digest digest;
    crypto_generichash_state state;
    crypto_generichash_init(&state, secret, sodium_is_zero(secret, 32) ? 0 : 32, sizeof digest);
    crypto_generichash_update(&state, (const unsigned char *)FORMAT_VERSION, 1);
    crypto_generichash_update(&state, head, head_size);
    crypto_generichash_update(&state, client, size);
    crypto_generichash_final(&state, digest.bytes, sizeof digest);
    return digest;
}

/* As Redis computes it: the CRC-16 of the hash tag. */
unsigned lg_redis_hash_slot(const struct client_digest *digest) {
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

void lg_redis_write_key_suffix(char out[REDIS_KEY_SUFFIX_SIZE + 1], const struct check *check) {
    _Static_assert(sizeof ":" FORMAT_VERSION ":{}:" + TAG_SIZE + SCOPE_SIZE ==
                       REDIS_KEY_SUFFIX_SIZE + 1,
                   "the parts fill the suffix");
    char *tag = stpcpy(out, ":" FORMAT_VERSION ":{");
    sodium_bin2base64(tag, TAG_SIZE + 1, check->client, sizeof(struct client_digest), BASE64);
    sodium_bin2base64(stpcpy(tag + TAG_SIZE, "}:"), SCOPE_SIZE + 1, check->scope.bytes, SCOPE_BYTES,
                      BASE64);
}

/*
 * Lua has only doubles. They hold every number that we send exactly, except LG_NEVER and
 * LG_ANY_TIME, which only need to stay larger than the others.
 */
union lua_number {
    double real;
    uint64_t bits;
};

static char *write_numbers(char *out, const int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = htole64((union lua_number){(double)numbers[i]}.bits);
        out = mempcpy(out, &bits, sizeof bits);
    }
    return out;
}

static int64_t number_at(const char *bytes, size_t index) {
    union lua_number number;
    memcpy(&number, bytes + index * sizeof number, sizeof number);
    number.bits = le64toh(number.bits);
    return number.real >= 0 && number.real < 0x1p62 ? (int64_t)number.real : LG_NEVER;
}

/* No check needs more than one of these three numbers, so they share a field. */
static int64_t detail_of(const struct check *check) {
    if (check->rate.algorithm == ALGORITHM_IN_FLIGHT)
        return (int64_t)check->lease;
    bool gives_back = check->operation == OPERATION_REFUND || check->operation == OPERATION_CANCEL;
    return gives_back ? check->charged_at_us : check->max_delay_us;
}

static char *write_check(char *out, const struct check *check) {
    const struct rate *rate = &check->rate;
    *out++ = (char)check->operation;
    *out++ = (char)rate->algorithm;
    *out++ = (char)(check->shadow | check->wants_refill_time << 1 | check->is_still_held << 2);
    const int64_t numbers[] = {(int64_t)rate->count, (int64_t)rate->capacity, rate->period_us,
                               (int64_t)check->cost, check->ban_us,           detail_of(check)};
    out = write_numbers(out, numbers, sizeof numbers / sizeof *numbers);
    if (rate->algorithm != ALGORITHM_QUOTA)
        return out;
    /* Redis's clock may be in the window before or after ours, so the script gets all three. */
    const struct calendar_window *window = &rate->window;
    const int64_t edges[] = {window->previous_start_us, window->start_us, window->end_us,
                             window->next_end_us};
    return write_numbers(out, edges, sizeof edges / sizeof *edges);
}

size_t lg_redis_write_decision(char *out, const struct check *checks, size_t count, bool may_pass) {
    uint32_t check_count = htole32((uint32_t)count);
    char *end = out;
    *end++ = 0;
    end = mempcpy(end, &check_count, sizeof check_count);
    *end++ = (char)may_pass;
    for (size_t i = 0; i < count; i++)
        end = write_check(end, &checks[i]);
    ASSERT((size_t)(end - out) <= REDIS_MAX_DECISION_SIZE(count));
    return (size_t)(end - out);
}

size_t lg_redis_write_exchange(char *out, const struct check *check,
                               const struct redis_exchange *exchange) {
    size_t size = lg_redis_write_decision(out, check, 1, true);
    out[MODE_OFFSET] = MODE_OF_EXCHANGE;
    const int64_t numbers[] = {
        (int64_t)exchange->number, (int64_t)exchange->series, exchange->total,  exchange->confirmed,
        exchange->receipt_life_us, exchange->span_us,         exchange->ends_us};
    return (size_t)(write_numbers(out + size, numbers, sizeof numbers / sizeof *numbers) - out);
}

/* Returns the next `size` bytes of the reply, and moves past them. */
static const char *consume(struct script_reply *reply, size_t size) {
    ASSERT(size <= reply->size);
    reply->data += size;
    reply->size -= size;
    return reply->data - size;
}

bool lg_redis_read_time(struct script_reply *reply, int64_t *now_us) {
    if (reply->size < sizeof(double))
        return false;
    *now_us = number_at(consume(reply, sizeof(double)), 0);
    return *now_us <= MAX_TIME;
}

static void read_verdict(const char *bytes, struct check *check, struct remote_counter *remote) {
    const char *numbers = bytes + 1;
    check->verdict = (struct verdict){.allowed = number_at(numbers, 1) == 0,
                                      .starts_ban = bytes[0] & STARTS_BAN,
                                      .lifts_ban = bytes[0] & LIFTS_BAN,
                                      .remaining = (uint64_t)number_at(numbers, 0),
                                      .retry_after_us = number_at(numbers, 1),
                                      .reset_after_us = number_at(numbers, 2),
                                      .delay_us = number_at(numbers, 3),
                                      .at_us = number_at(numbers, 4),
                                      .banned_us = number_at(numbers, 5),
                                      .refill_after_us = number_at(numbers, 8)};
    *remote = (struct remote_counter){bytes[0] & HAS_SPENT, (uint64_t)number_at(numbers, 6),
                                      (uint64_t)number_at(numbers, 7)};
    check->verdict.used = lg_remote_used(check, *remote);
    if (check->rate.algorithm == ALGORITHM_QUOTA)
        check->rate.window = calendar_window_by(check->rate.window, check->verdict.at_us);
}

static uint64_t read_unsigned(struct script_reply *bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, consume(bytes, size), size);
    return le64toh(number);
}

/* Computes the verdict from the key's new value here, which saves Redis that work. */
static void read_head(struct script_reply head, struct check *check,
                      struct remote_counter *remote) {
    struct counter counter = {.stamp_us = (int64_t)read_unsigned(&head, 7)};
    counter.amount = read_unsigned(&head, 5);
    counter.extra = read_unsigned(&head, 6);
    consume(&head, 7); /* the ban, which a take that has passed does not have */
    /*
     * The reply omits a sliding log's entries. A single entry with the whole usage, which expires
     * with the last of them, gives the same verdict.
     */
    struct ring_entry all = {(int64_t)read_unsigned(&head, 7), counter.amount};
    counter.ring = (struct ring){.entries = &all, .room = 1, .length = 1};
    if (check->rate.algorithm == ALGORITHM_QUOTA)
        check->rate.window = calendar_window_by(check->rate.window, counter.stamp_us);
    check->verdict = (struct verdict){.allowed = true};
    lg_counter_describe(&counter, check);
    *remote = (struct remote_counter){true, counter.amount,
                                      algorithm_has_ring(check->rate.algorithm)
                                          ? (uint64_t)check->verdict.reset_after_us
                                          : counter.extra};
}

const char *lg_redis_read_decision(struct script_reply *reply, struct check *checks,
                                   struct remote_counter *counters, size_t count) {
    int kind = reply->size > 0 ? reply->data[0] : 0;
    const char *error_end = kind == RESULT_IS_ERROR ? memchr(reply->data, '\0', reply->size) : NULL;
    if (error_end)
        return consume(reply, (size_t)(error_end - reply->data) + 1) + 1;
    if (kind == RESULT_IS_HEAD && reply->size > HEAD_SIZE && count == 1) {
        struct script_reply head = {consume(reply, 1 + HEAD_SIZE) + 1, HEAD_SIZE};
        if (checks)
            read_head(head, checks, counters);
        return NULL;
    }
    if (kind != RESULT_IS_VERDICTS || reply->size < 1 + count * RESULT_SIZE)
        return "the script's answer makes no sense";
    const char *results = consume(reply, 1 + count * RESULT_SIZE) + 1;
    for (size_t i = 0; checks && i < count; i++)
        read_verdict(results + i * RESULT_SIZE, &checks[i], &counters[i]);
    return NULL;
}
