/*
 * One thread's HTTP/1.1 connections on one listener: keep-alive, pipelining, time limits and
 * draining. A door gives the answers, one exchange at a time for each connection.
 */
#pragma once

#include "base/address.h"
#include "http/message.h"
#include "net/stream.h"

struct http_server;

struct http_peer {
    struct stream stream;
    struct address address;
    struct address_text *text; /* the address, formatted when first needed */
    bool is_local;             /* over a Unix socket */
    bool is_secure;
};

/* A door's own state follows this in memory. It is zeroed once, then reused as it was left. */
struct http_exchange {
    struct http_server *server;
    struct http_peer *peer;
    struct http_message request;
    int64_t wake_us; /* reset before each step */
    int64_t body_deadline_us;
    bool has_continued; /* the client has been told to send its body */
    bool has_answered;
    bool closes; /* the connection ends with this response */
    bool is_cut; /* and must not look complete */
    GList link;
};

struct http_handler {
    size_t exchange_size;
    /*
     * Called when a request's head has arrived, and then at each event until it returns STEP_DONE,
     * even if the client has gone.
     */
    enum step (*step)(struct http_exchange *exchange);
    /* Ends an unfinished exchange at once, when the server is closed. */
    void (*cancel)(struct http_exchange *exchange);
    /* Frees the memory that the door's state keeps. */
    void (*dispose)(struct http_exchange *exchange);
};

/* The owner sets the first four fields, and may change `timeouts` at any time. */
struct http_server {
    struct loop *loop;
    const struct http_handler *handler;
    struct stream_timeouts timeouts;
    void (*connection_closed)(struct http_server *server);
    GQueue connections;
    GQueue spare_exchanges;
    bool is_draining;
};

/* Takes over `fd`. `connection_closed` is called for it in every case. */
void http_server_accept(struct http_server *server, int fd, const union endpoint *peer,
                        SSL_CTX *tls);
/* Turns a connection away with a 503, without serving it. */
void http_server_turn_away(int fd);
/* Closes idle connections now, and the others after their response. */
void http_server_drain(struct http_server *server);
void http_server_close(struct http_server *server);

/* Sends nothing until the chores that have been asked for so far are done. */
void http_hold_output(struct http_exchange *exchange);

/* Steps the exchange now. Only for events from elsewhere, never from within a step. */
void http_wake(struct http_exchange *exchange);
