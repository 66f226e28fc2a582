/* The reverse proxy: one thread's part of it. */
#pragma once

#include "engine/engine.h"
#include "http/origin.h"

/* A policy as one thread holds it. Requests pin it without touching shared memory. */
struct edition {
    size_t pins;
    struct policy *policy;
    SSL_CTX *upstream_tls;
    struct origin origins[]; /* one for each route */
};

/* What all threads' gateways share. */
struct gateway_shared {
    atomic_size_t waiting;
    atomic_bool has_warned_of_proxy;
};

struct gateway {
    struct http_server server;
    struct engine *engine;
    struct gateway_shared *shared;
    struct edition *edition;
};

void gateway_open(struct gateway *gateway, struct loop *loop, struct engine *engine,
                  struct gateway_shared *shared, void (*connection_closed)(struct http_server *));

/* New requests follow this policy; those under way keep theirs. It takes its own references. */
void gateway_configure(struct gateway *gateway, struct policy *policy, SSL_CTX *upstream_tls);

void gateway_close(struct gateway *gateway);

/* For passage.c. */
extern const struct http_door GATEWAY_DOOR;
void edition_unpin(struct edition *edition);
