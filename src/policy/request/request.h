/* A request as the policy sees it, whichever door or log it came from. */
#pragma once

#include "text/address.h"

/* Unless `max_body` says otherwise, the most that is read of a body, and of a call to a model. */
#define USUAL_MAX_BODY ((size_t)1 << 20)
#define USUAL_MAX_PROMPT ((size_t)32 << 20)

enum body_state {
    BODY_UNREAD,    /* the door will read it if a rule's key needs it */
    BODY_COMPLETE,  /* in `body`, which is empty if there is none */
    BODY_TOO_LARGE, /* over `max_body` */
    BODY_NOT_KEPT,  /* the node had no room for it, or it was too slow for a rule in shadow mode */
};

/* For a request from a log: what the log gives in place of the clock, socket and credentials. */
struct logged {
    int64_t time_us;
    struct span peer_name;       /* the client's name, if the log has that instead of an address */
    struct span basic_user;      /* empty if the log has none */
    const char *customer, *plan; /* NULL if the log does not name them */
};

#define MAX_OTHER_TARGETS 2

/*
 * Proxies describe a request for forward auth under different header names, and pass on the names
 * that they do not set. So where the names disagree, nobody knows which one the client has forged.
 */
struct other_descriptions {
    struct span method;                     /* may be empty */
    struct span targets[MAX_OTHER_TARGETS]; /* each is a path and query, or a whole URL */
    size_t target_count;
};

struct request {
    struct span method;
    struct span target; /* path and query, as sent */
    struct span host;
    struct headers headers;
    struct address peer;
    /*
     * The peer is trusted as if it were in `trusted_proxies`, because it connected through a Unix
     * socket or is asking for forward auth.
     */
    bool peer_is_proxy;
    /* A proxy describes it for forward auth, so its body and response are never seen. */
    bool is_described;
    enum body_state body_state;
    struct span body;
    const struct logged *logged;             /* NULL unless it comes from a log */
    const struct other_descriptions *others; /* may be NULL */
};

/* The error for a request that cannot be checked. It quotes nothing that the client sent. */
struct request_error {
    int status; /* an HTTP status, or 0 if there is no error */
    const char *code;
    const char *message;
};

extern const struct request_error NO_ROOM_FOR_BODY, BODY_OVER_LIMIT;

/* Whether frameworks let a header of this name replace the request's method. */
bool overrides_method(struct span name);

/* Whether it is a browser's CORS preflight, which cannot carry credentials or a body. */
bool request_is_preflight(const struct request *request);

/* Returns the host without its port and trailing dot: "example.com.:80" gives "example.com". */
struct span host_name(struct span host);
