/* The insides of a client: its servers, and how it finds them. For the files of this folder. */
#pragma once

#include "redis/client.h"
#include "redis/link.h"

enum server_state {
    SERVER_AWAITED, /* a connection is being made, and parts wait for it */
    SERVER_UP,
    SERVER_DOWN, /* the breaker is open: parts fail at once, until a probe has passed */
};

struct server {
    struct redis_client *client;
    char *name;
    struct redis_link link;
    enum server_state state;
    bool is_reported; /* as down, to the other threads */
    bool knows_script;
    size_t slots;               /* that lead to it; 1 for any server in use outside a Cluster */
    int64_t named_us;           /* when a redirection last named it */
    unsigned char hash_key[16]; /* of a shard */

    GQueue unsent;
    struct chore flush;
    struct awaited probe;
    struct timer probe_timer;
    bool is_probing;
    bool keeps_link; /* for the next probe */
    int64_t probed_us;
};

/* Asks the Sentinels, or a Cluster's nodes, where the data is. */
struct discovery {
    struct redis_link link;
    bool has_link;
    struct awaited question;
    bool is_asking;
    bool moves_on; /* to the next one to ask */
    size_t turn;
    size_t failures; /* in a row */
    struct timer timer;
    int64_t asked_us;
};

struct redis_client {
    struct loop *loop;
    const struct redis_settings *settings;
    SSL_CTX *tls;
    struct health *health;
    struct redis_events *events;
    bool is_closing;

    GPtrArray *servers;
    struct server **places; /* the server for each place */
    size_t place_count;
    struct server nowhere; /* for a place whose server is not known; it has no link */
    struct discovery discovery;

    GQueue waiting;
    struct timer retry;
    struct batch batch;
    GQueue spare_calls;
};

/* server.c: connecting, probing and the breaker. */
struct server *server_new(struct redis_client *client, const struct redis_address *address);
void server_free(struct server *server);
void server_set_state(struct server *server, enum server_state state, const char *why);
/* Leaves the connection once its commands are answered, and probes a new one. */
void server_start_over(struct server *server, enum server_state state, const char *why);

/* calls.c: script calls and their answers. */
void calls_enqueue(struct server *server, struct part *part);
int64_t calls_patience(const struct redis_client *client);
void calls_flush(struct chore *flush);
void calls_free_spares(struct redis_client *client);
/* Reads the time off the front of a script's answer. */
bool calls_take_time(struct server *server, struct span *answer);
/* Whether an error has this code. Inside a script, Redis 6 puts it in the middle. */
bool error_is(struct span error, const char *code);

/* client.c */
void client_hold(struct redis_client *client, struct part *part);
void client_retry_waiting(struct redis_client *client);

/* discovery.c */
void discovery_begin(struct redis_client *client);
void discovery_end(struct redis_client *client);
/* Something suggests that the servers have changed. Outside Sentinel and Cluster it does nothing.
 */
void discovery_hurry(struct redis_client *client);
/* The server in a MOVED or ASK error, or NULL. After MOVED, the slot leads there. */
struct server *discovery_follow(struct server *from, struct span error);
