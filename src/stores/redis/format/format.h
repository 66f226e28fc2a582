/*
 * The names of the keys in Redis, the input of script.lua, and its reply. Nothing here allocates or
 * does I/O, and it needs only libsodium, so the library can use it as well as the program. Keys and
 * digests are a stored format, which docs/fleet.md describes, and must never change.
 */
#pragma once

#include "core/check.h"

#define CLUSTER_SLOTS 16384

/* Redis never sees a client's key, only this digest. Each check here has one as its `client`. */
struct client_digest {
    unsigned char bytes[16];
};

/* `secret` is all zeros if the policy has no store.secret. */
struct client_digest lg_redis_digest(const void *client, size_t size,
                                     const unsigned char secret[32]);
/* The same, for a client whose bytes are in two pieces. */
struct client_digest lg_redis_digest_joined(const void *head, size_t head_size, const void *client,
                                            size_t size, const unsigned char secret[32]);
/* The Cluster hash slot that holds all of this client's keys. */
unsigned lg_redis_hash_slot(const struct client_digest *digest);

/* A key is the policy's prefix, followed by this many bytes. */
#define REDIS_KEY_SUFFIX_SIZE 44
void lg_redis_write_key_suffix(char out[REDIS_KEY_SUFFIX_SIZE + 1], const struct check *check);

/*
 * The script's input is a series of decisions, each with the checks of one request. A decision's
 * first byte is the number of times that it is repeated for the keys that follow. It is written as
 * 0, and a caller may raise it instead of adding an equal decision.
 */
#define REDIS_MAX_DECISION_SIZE(checks) (6 + (checks) * (3 + 10 * sizeof(double)))
/* Returns the size written. Unless `may_pass` is set, the checks are judged but spend nothing. */
size_t lg_redis_write_decision(char *out, const struct check *checks, size_t count, bool may_pass);

/*
 * A node's report of what it has admitted by itself. It takes two keys: the counter's, and then its
 * receipt's, which is the same client's under `receipt`. The result is that of one check.
 */
struct redis_exchange {
    struct scope receipt;
    uint64_t number;          /* it is ignored if the receipt has one as high */
    uint64_t series;          /* to which the totals belong */
    int64_t total, confirmed; /* without a receipt, the difference is added */
    int64_t receipt_life_us;
    int64_t span_us; /* for how long the usage has been collected */
    int64_t ends_us; /* from when the usage no longer counts */
};

#define REDIS_MAX_EXCHANGE_SIZE (REDIS_MAX_DECISION_SIZE(1) + 7 * sizeof(double))
size_t lg_redis_write_exchange(char *out, const struct check *check,
                               const struct redis_exchange *exchange);

/* Whether the check's counter may have so many entries that it is costly to read or write whole. */
static inline bool lg_redis_may_be_long(const struct check *check) {
    return (check->rate.algorithm == ALGORITHM_SLIDING_LOG ||
            check->rate.algorithm == ALGORITHM_IN_FLIGHT) &&
           check->rate.capacity >= 500;
}

/* The unread part of the script's reply, which is Redis's time and then each decision's result. */
struct script_reply {
    const char *data;
    size_t size;
};

/* Returns false if the reply does not begin with a valid time. */
bool lg_redis_read_time(struct script_reply *reply, int64_t *now_us);
/*
 * Reads the next decision into the checks' verdicts and `counters`, or skips it if `checks` is
 * NULL. Returns NULL on success, and otherwise a message that says why the decision failed.
 */
const char *lg_redis_read_decision(struct script_reply *reply, struct check *checks,
                                   struct remote_counter *counters, size_t count);
