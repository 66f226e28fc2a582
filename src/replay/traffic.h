/* Measures the peak request rates in a log: of clients, of networks, and of clients on endpoints.
 */
#pragma once

#include "logs/logs.h"
#include "policy/policy.h"
#include "replay/endpoints.h"
#include "replay/meters.h"

enum meter_kind { OF_CLIENT, OF_NETWORK, OF_ENDPOINT, METER_KINDS };

struct traffic {
    uint64_t requests;
    int64_t first_us, last_us;
    /* The ID of a meter OF_ENDPOINT is its endpoint's ID XOR its client's. */
    struct meters meters[METER_KINDS];
    GHashTable *endpoints;
    bool is_too_busy; /* to remember five minutes of requests, so some peaks are too low */
};

/*
 * Reads the logs to their end. Clients are told apart by address, under the policy's
 * `trusted_proxies` and `ipv6_prefix`.
 */
void traffic_measure(struct traffic *traffic, const struct policy *policy, struct logs *logs);
/* This time it leaves out the clients that have `floods_alone`. */
void traffic_measure_networks_again(struct traffic *traffic, const struct policy *policy,
                                    struct logs *logs);
void traffic_free(struct traffic *traffic);
