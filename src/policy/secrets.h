/* Replaces secrets, such as API keys, with digests wherever they would be shown or logged. */
#pragma once

#include "policy/policy.h"

#define DIGEST_BYTES 8

struct short_digest {
    char text[2 * DIGEST_BYTES + 1];
};

/* Returns a short hash of the value in hex, keyed with `store.secret`. */
struct short_digest digest_of_secret(const struct policy *policy, struct span value);

/*
 * Whether a header or query parameter holds a secret: its name suggests one, or it carries the API
 * key. This is for sources outside a rule's key, whose `secret` flag has not been set.
 */
bool source_is_secret(const struct policy *policy, struct source source);

/*
 * Fills in two lists of the policy. `used_sources` has the headers, query parameters, cookies and
 * users that the rules read, which are the only ones that the decision log needs. `secret_params`
 * has the path segments from which rules take a secret.
 */
void secrets_prepare(struct policy *policy);

/*
 * Returns the reading with each secret segment replaced by its digest, or NULL if it has no secret.
 * The caller frees it.
 */
GString *path_without_secrets(const struct policy *policy, struct span reading);
