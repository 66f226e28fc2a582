/* Opens an outgoing stream to a named host, trying each of its addresses in turn. */
#pragma once

#include "net/resolver.h"
#include "net/stream.h"

/* One thread's view of a place to connect to. */
struct destination {
    const char *host;
    uint16_t port;
    SSL_CTX *tls; /* NULL for none */
    struct name *name;
    size_t first_choice; /* the address that worked last */
};

struct dial {
    struct destination *destination;
    struct stream *stream;
    int64_t timeout_us; /* for the look-up, and for each address */
    int64_t deadline_us;
    int64_t wake_us;  /* call dial_step() by then */
    unsigned version; /* of the name's addresses */
    size_t first;
    size_t attempts;
    bool is_open;
    bool has_looked_again;
    bool timed_out;
    const char *error;
};

enum dial_state { DIAL_WAITING, DIAL_CONNECTED, DIAL_FAILED };

/* `stream` has its `loop` and `wake` set. It is open only while `is_open` says so. */
struct dial dial_begin(struct destination *destination, struct stream *stream, int64_t timeout_us);
enum dial_state dial_step(struct dial *dial);

/* Keeps the name fresh, and returns the version of its addresses. */
unsigned destination_version(const struct destination *destination, int64_t now_us);
