/* Who makes a request: the client's address, the claims of its token, and its customer. */
#pragma once

#include "policy/customers/directory.h"
#include "policy/customers/jwt.h"
#include "policy/request/client_address.h"
#include "policy/request/source.h"

struct identity_settings {
    struct ranges trusted_proxies;
    struct position trusted_proxies_position;
    struct span client_ip_header;
    unsigned ipv6_prefix;
    unsigned network_prefix_v4, network_prefix_v6;
    struct sources api_key;
    struct jwt_settings *jwt; /* NULL without a `jwt` section */
    struct directory customers;
};

/*
 * The token is verified and the customer is looked up only once, when they are first needed. So a
 * token that expires during a request does not change who made the request. The struct starts
 * zeroed, and keeps its memory from one request to the next.
 */
struct identity {
    struct address address;
    bool credentials_conflict; /* the API key or token is repeated with different values */
    bool credentials_used;     /* set whenever a claim or the customer is asked for */

    enum token_fault token_fault;

    /* These three are NULL after identity_detach(). */
    const struct identity_settings *settings;
    const struct request *request;
    struct jwt_cache **jwt_cache;

    bool knows_claims, knows_caller;
    json_t *claims; /* an owned reference; NULL without a valid token */
    struct caller caller;
    const struct customer *held; /* a reference to the customer that was last looked up */
    struct buffer name;      /* holds the caller's name when it does not point into the policy */
    struct buffer plan_name; /* holds the plan's name after identity_detach() */
    struct value credential;
};

/* The arguments must stay valid until identity_detach() or the next identity_begin(). */
void identity_begin(struct identity *identity, const struct identity_settings *settings,
                    struct jwt_cache **jwt_cache);
void identity_set_request(struct identity *identity, const struct request *request);

/* Returns the customer who makes the request. It never returns NULL: see struct caller. */
const struct caller *identity_caller(struct identity *identity);

/* A claim of the request's valid token, or NULL. A name with dots may be a path into objects. */
const json_t *identity_claim(struct identity *identity, struct span name);

/* Records the named claim in `value`. The text is empty unless a valid token has that claim. */
void identity_record_claim(struct identity *identity, struct span name, struct value *value);

/*
 * Looks a customer up by name, for a call that gives its key instead of an HTTP request. The result
 * is valid until the next look-up.
 */
struct caller identity_named_caller(struct identity *identity, struct span name);

/*
 * Copies the caller's name and plan name, and drops every pointer to the policy and the request. If
 * identity_caller() has not been called by now, the caller is anonymous from here on.
 */
void identity_detach(struct identity *identity);

void identity_free(struct identity *identity);

/* The network that the `network` key source puts an address in. */
static inline struct range network_of(const struct identity_settings *settings,
                                      struct address address) {
    unsigned prefix = address_is_v4(address) ? IPV4_PREFIX_OFFSET + settings->network_prefix_v4
                                             : settings->network_prefix_v6;
    return (struct range){address_masked(address, prefix), prefix};
}

/* The addresses that the `ip` key source counts as one client with this one. */
static inline struct range client_range_of(const struct identity_settings *settings,
                                           struct address address) {
    return client_range(address, settings->ipv6_prefix);
}

/* Whether the policy has any way to recognize a customer. */
static inline bool can_identify_customers(const struct identity_settings *settings) {
    return settings->jwt || directory_has_keys(&settings->customers);
}
