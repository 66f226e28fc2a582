/*
 * Tells floods from ordinary traffic. A client or network is ordinary unless it sends far more than
 * most others, a measure that a few floods cannot move.
 */
#pragma once

#include "replay/traffic.h"

#define OUTLIER_FACTOR 10

struct floods {
    uint64_t clients;      /* that flood, alone or with their network */
    uint64_t networks;     /* whose flood is spread over their addresses */
    uint64_t network_peak; /* the most that one of those sent in five minutes */
};

/*
 * Sets `is_flooding` on the clients that flood by themselves. Returns true if some have
 * `floods_alone`. The networks must then be measured again, or such a client would distort its
 * network's peaks.
 */
bool mark_flooding_clients(struct traffic *traffic);

/* Then sets `is_flooding` on the networks that flood, and on their clients. */
struct floods mark_flooding_networks(struct traffic *traffic);

/* A percentile of the peaks of the meters that are not marked as flooding. 100 gives the highest.
 */
uint64_t ordinary_percentile(const struct meters *meters, enum measure measure, size_t percent);

/* `peaks` holds uint32_t, and gets sorted. The result is 0 if it is empty. */
uint64_t percentile(GArray *peaks, size_t percent);
