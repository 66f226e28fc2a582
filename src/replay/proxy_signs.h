/* Notices when a log's clients are proxies, behind which many visitors would share one counter. */
#pragma once

#include <jansson.h>

#include "policy/rules/facts.h"

#define FEW_ADDRESSES 5

struct proxy_signs {
    struct arena *arena;
    struct ranges private, cloudflare;
    uint64_t requests;
    uint64_t examined; /* the rest of these counts are of the examined requests */
    uint64_t from_private, from_cloudflare;
    uint64_t forwarded; /* by a peer that is not trusted */
    uint64_t first_clients[FEW_ADDRESSES + 1];
    size_t client_count;
};

void proxy_signs_begin(struct proxy_signs *signs);
void proxy_signs_add(struct proxy_signs *signs, const struct facts *facts);
/* Adds a sentence to `warnings` if there are enough signs. */
void proxy_signs_warn(const struct proxy_signs *signs, json_t *warnings);
void proxy_signs_clear(struct proxy_signs *signs);
