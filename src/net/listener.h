/* A listening socket. It does not use SO_REUSEPORT, so a port that is in use is an error. */
#pragma once

#include "net/loop.h"
#include "text/address.h"

struct listener {
    struct io_watch watch;
    struct timer accept_timer; /* for connections that were left in the backlog */
    struct loop *loop;
    union endpoint endpoint; /* has the assigned port, if port 0 was requested */
    bool is_shared;          /* another process listens too, so a Unix socket's file must stay */
    void (*accepted)(struct listener *listener, int fd, const union endpoint *peer);
};

/*
 * Call it before the loop's thread starts. `inherited` is a socket that listens on the endpoint
 * already, or -1. On failure it returns false, with errno set.
 */
bool listener_open(struct listener *listener, struct loop *loop, const union endpoint *endpoint,
                   int inherited, void (*accepted)(struct listener *, int, const union endpoint *));

/* Accepts the connections in the backlog. Call it before closing, which would reset them. */
void listener_accept_waiting(struct listener *listener);
void listener_close(struct listener *listener);
