/* One request's claim to a place at a pool's servers. */
#pragma once

#include "overload/latency.h"
#include "text/address.h"

enum queue_class { QUEUE_FIRST, QUEUE_ORDINARY, QUEUE_LAST, QUEUE_CLASSES };

enum ticket_state {
    TICKET_IDLE,
    TICKET_WAITING,
    TICKET_RUNNING,
    TICKET_TIMED_OUT,
    TICKET_PUSHED_OUT,
};

/* What to call a client in the log. */
struct client_name {
    struct range network; /* used if `text` is empty */
    char text[44];
};

struct ticket {
    /* The caller sets these. */
    enum queue_class class;
    unsigned weight;
    uint64_t client;     /* a keyed hash of the client's key, or of its network */
    uint64_t address;    /* for a network, a keyed hash of the address within it; otherwise 0 */
    int64_t max_wait_us; /* 0 for the default, which follows the pool's usual response time */
    struct client_name name;

    /* The rest belongs to the scheduler. */
    enum ticket_state state;
    bool is_stalled;
    int64_t arrived_us;
    struct flow *flow; /* of the address if there is one, and otherwise of the client */
    GList link;
    struct timing timing;
};
