/* Reads the PROXY protocol's header, with which a TCP balancer names the client of a connection. */
#pragma once

#include "text/address.h"

/* Version 2 allows more, but the extensions that balancers send are far smaller. */
#define MAX_PROXY_HEADER 4096

struct proxy_header {
    enum { PROXY_HEADER_PARTIAL, PROXY_HEADER_ABSENT, PROXY_HEADER_BAD, PROXY_HEADER_WHOLE } state;
    size_t size;
    bool has_client; /* it has none for the balancer's own connections, such as health checks */
    struct address client;
};

/* `input` is the start of a connection. */
struct proxy_header proxy_header_parse(struct span input);
