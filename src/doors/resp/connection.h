/* One connection to the RESP door, and the commands that it may send. */
#pragma once

#include "doors/common/door.h"
#include "doors/resp/wire.h"

struct resp_connection {
    struct connection connection;
    int64_t id; /* for CLIENT ID and HELLO */
    bool uses_resp3;
    bool is_authenticated;
    bool is_quitting;         /* no more commands are run; it closes once the replies are sent */
    uint64_t database;        /* set by SELECT */
    int64_t timeout_start_us; /* when the last command ran, or a partial one began to arrive */
    bool has_partial_command;
    struct buffer_claim claim; /* for a large command or transaction that is still arriving */

    GQueue pending;       /* each struct query whose reply is not written yet, oldest first */
    size_t pending_bytes; /* the size of their keys, and of `later_replies` in all but the last */

    bool is_queueing;          /* between MULTI and EXEC */
    bool queueing_failed;      /* a command was rejected since MULTI, so EXEC will abort */
    size_t queued;             /* the number of commands in `transaction` */
    struct buffer transaction; /* the queued commands, in RESP */
};

struct query;
/* Writes the reply to a query that has been decided. */
typedef void query_writer(struct buffer *out, const struct admission *admission);

/*
 * A command that needs the store. Replies must go out in the order of their commands, so while a
 * query waits, the replies to the commands after it collect in its `later_replies`.
 */
struct query {
    struct admission admission;
    struct resp_connection *resp;
    query_writer *write; /* not called if the store is down */
    bool is_decided;
    struct buffer later_replies;
    GList link;
};

static inline struct worker_context *resp_context(const struct resp_connection *resp) {
    return door_of(&resp->connection)->context;
}

static inline const struct policy *resp_policy(const struct resp_connection *resp) {
    return engine_policy(resp_context(resp)->engine);
}

/* The buffer to which the running command must write its reply. */
struct buffer *reply_buffer(struct resp_connection *resp);

/*
 * A command adds its checks to the admission that query_begin() returns. It then either calls
 * query_decide(), which replies now or later, or replies with an error itself.
 */
struct admission *query_begin(struct resp_connection *resp);
void query_decide(struct resp_connection *resp, query_writer *write);

/* `arguments` starts with the command's name. */
typedef void command_runner(struct resp_connection *resp, const struct span *arguments,
                            size_t count);

/* In throttle.c. */
command_runner run_throttle, run_delete;

/* In rules.c. */
command_runner run_check, run_peek, run_charge, run_refund, run_acquire, run_renew, run_release;

/* In commands.c. */
void resp_run_command(struct resp_connection *resp, const struct resp_command *command);
