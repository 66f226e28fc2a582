/* How clients and requests are shown to people and written to logs. No secret appears whole. */
#pragma once

#include "policy/facts.h"
#include "policy/policy.h"

/* These two are strings to free, safe for a terminal. The first names each part's source. */
char *client_description(const struct key *key, struct span client);
/* As an operator types it. Two clients of one rule never look alike. */
char *client_label(const struct policy *policy, const struct key *key, struct span client);

/* The `key` of a call that names this client, as JSON, with a digest for each secret. */
void client_add_json(struct buffer *out, const struct policy *policy, const struct key *key,
                     struct span client);

/* Finds what of a request the rules read, which is all that a log of it needs. */
void disclosure_prepare(struct policy *policy);

/* The members of the decision log that describe the request in hand, each after a comma. */
void request_add_json(struct buffer *out, struct facts *facts);
