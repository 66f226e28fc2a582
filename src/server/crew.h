/* The threads that serve requests. The main thread steers them, and serves none itself. */
#pragma once

#include "doors/door.h"
#include "fleet/fleet.h"
#include "server/deployment.h"

struct crew;

/* All of it outlives the crew. */
struct crew_resources {
    struct memory_store *memory;
    struct fleet *fleet;     /* may be NULL */
    struct monitor *monitor; /* it says how many threads there are */
    struct host *host;
};

/* Listens and starts serving. Returns NULL after saying why not. */
struct crew *crew_start(const struct deployment *deployment, struct crew_resources resources);

/* Returns once every thread gives new requests to this deployment. */
void crew_configure(struct crew *crew, const struct deployment *deployment);

/* Stops listening, and lets the requests under way finish. */
void crew_drain(struct crew *crew);
size_t crew_connections(const struct crew *crew);

/* Ends whatever is still under way. */
void crew_stop(struct crew *crew);
