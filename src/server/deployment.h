/* A policy with the certificates that it names: all that a reload replaces in one step. */
#pragma once

#include <openssl/ssl.h>

#include "policy/policy.h"

struct deployment {
    struct policy *policy;
    SSL_CTX *listener_tls[DOOR_KINDS]; /* NULL where a listener is plain */
    SSL_CTX *upstream_tls;             /* NULL if no upstream is https:// */
    SSL_CTX *redis_tls;                /* NULL if no URL is rediss:// */
};

/* Takes over `policy`. Returns NULL if that is NULL, or after adding to `errors`. */
struct deployment *deployment_new(struct policy *policy, GPtrArray *errors);
/* For a thread, which has no use for `redis_tls`. */
struct deployment *deployment_copy(const struct deployment *deployment);
void deployment_free(struct deployment *deployment);
