/*
 * One budget, max_buffered, for the requests that all doors hold in memory. A client may hold no
 * more than is left free, so one client gets at most half, and the next one half of the rest.
 */
#pragma once

#include <stdatomic.h>

#include "text/address.h"

/* Clients are told apart by a hash. Two with the same hash only share one allowance. */
#define BUDGET_CLIENT_BITS 12

/* A request up to this size is not counted, so ordinary ones go on when the budget is used up. */
#define UNCOUNTED_BYTES ((size_t)16 << 10)

/* It starts zeroed, but for `hash_key`. Threads share it. */
struct buffer_budget {
    unsigned char hash_key[16];
    atomic_size_t held;
    _Atomic(uint64_t) refusals;
    atomic_size_t held_by_client[1 << BUDGET_CLIENT_BITS];
};

/* What one request or connection holds. It starts zeroed. */
struct buffer_claim {
    size_t bytes;
    size_t client;
};

/*
 * Changes the claim to `bytes`. Returns false, and changes nothing, if there is no room for that.
 */
bool buffer_claim_resize(struct buffer_claim *claim, struct buffer_budget *budget, size_t limit,
                         struct address client, size_t bytes);
