/* Runs log entries through the real engine, with its own counters and with the log's clock. */
#pragma once

#include "engine/admission.h"
#include "logs/entry.h"
#include "stores/memory/store.h"

enum replay_result {
    REPLAY_ALLOWED,
    REPLAY_SHADOW_REFUSED,
    REPLAY_REFUSED,
    REPLAY_INVALID,
    REPLAY_RESULTS,
    /* The entry is in a group that has not ended, or is an operation such as a refund. */
    REPLAY_NOT_A_REQUEST = REPLAY_RESULTS
};

struct simulation {
    /* Wraps `memory` to supply the log's time. It is first, so its callbacks can find the rest. */
    struct store store;
    struct memory_store memory;
    int64_t now_us;
    const struct policy *policy;
    struct engine *engine;
    uint64_t counts[REPLAY_RESULTS];
    uint64_t unknown_calls; /* calls that name a rule which the policy does not have */

    size_t calls_in_group; /* calls read so far in a group that is decided together */

    /* These describe the latest entry, and are valid until the next simulate(). */
    struct logged logged;
    struct request request;
    struct admission admission;
    struct request_error error;
    struct buffer requester;
};

/* It takes a reference to the policy. The counters get `memory` bytes. */
struct simulation *simulation_new(struct policy *policy, size_t memory);
void simulation_free(struct simulation *simulation);

enum replay_result simulate(struct simulation *simulation, const struct log_entry *entry);

uint64_t simulation_requests(const struct simulation *simulation);
bool simulation_has_evicted(const struct simulation *simulation);

/* A client as a rule's key tells it. The bytes are valid until the next simulate(). */
struct keyed_client {
    const struct key *key; /* NULL for a call that has no valid key */
    struct span bytes;
};

/* The client of one of the latest entry's checks. */
struct keyed_client client_of_check(const struct simulation *simulation, size_t index);

/* Who has made the latest entry, whatever the rules' keys: a customer, an address or a call's key.
 */
struct keyed_client client_of_entry(struct simulation *simulation, const struct log_entry *entry);
