/* What stands for a secret wherever it would be shown or logged. */
#pragma once

#include "policy/policy.h"

#define DIGEST_BYTES 8

struct short_digest {
    char text[2 * DIGEST_BYTES + 1];
};

struct short_digest digest_of_secret(const struct policy *policy, struct span value);

/* Whether a header or query parameter that no rule's key names holds a secret. */
bool source_is_secret(const struct policy *policy, struct source source);

/* Finds the places in paths from which rules take a secret. */
void secret_params_prepare(struct policy *policy);

/* A reading with a digest in each such place, to free; or NULL if it has none. */
GString *path_without_secrets(const struct policy *policy, struct span reading);
