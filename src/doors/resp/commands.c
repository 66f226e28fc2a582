/* The table of commands, and the ones that Redis client libraries send to set up a connection. */
#include "doors/resp/connection.h"

/* Client libraries choose features by this version, so it is one that has HELLO. */
#define REDIS_VERSION "7.0.0"
#define ANY SIZE_MAX
#define MAX_DATABASE INT32_MAX

static void reply(struct resp_connection *resp, const char *text) {
    buffer_add_text(reply_buffer(resp), text);
}

static void add_map_length(struct resp_connection *resp, int64_t pairs) {
    resp_add_number(reply_buffer(resp), resp->uses_resp3 ? '%' : '*',
                    resp->uses_resp3 ? pairs : 2 * pairs);
}

static const struct listener_settings *listener_of(const struct resp_connection *resp) {
    return resp_policy(resp)->settings.listeners[DOOR_RESP];
}

static bool is_authorized(const struct resp_connection *resp) {
    return resp->is_authenticated || !listener_of(resp)->has_token;
}

/* The listener's token is the password for any user name. On failure, replies and returns false. */
static bool authenticate(struct resp_connection *resp, struct span password) {
    if (!listener_accepts_token(listener_of(resp), password)) {
        reply(resp, "-WRONGPASS invalid username-password pair or user is disabled.\r\n");
        return false;
    }
    resp->is_authenticated = listener_of(resp)->has_token;
    return true;
}

static void run_auth(struct resp_connection *resp, const struct span *arguments, size_t count) {
    if (authenticate(resp, arguments[count - 1]))
        reply(resp, "+OK\r\n");
}

static void run_hello(struct resp_connection *resp, const struct span *arguments, size_t count) {
    uint64_t version = resp->uses_resp3 ? 3 : 2;
    if (count > 1 && (!span_to_number(arguments[1], 4, &version) || version < 2 || version > 3)) {
        reply(resp, "-NOPROTO unsupported protocol version\r\n");
        return;
    }
    for (size_t i = 2; i < count; i += 2) {
        if (span_equal_nocase(arguments[i], SPAN("AUTH")) && i + 2 < count) {
            if (!authenticate(resp, arguments[++i + 1]))
                return;
        } else if (!span_equal_nocase(arguments[i], SPAN("SETNAME")) || i + 1 == count) {
            reply(resp, "-ERR Syntax error in HELLO option\r\n");
            return;
        }
    }
    if (!is_authorized(resp)) {
        reply(resp, "-NOAUTH HELLO needs AUTH before it, or its AUTH <user> <pass> option\r\n");
        return;
    }
    resp->uses_resp3 = version == 3;
    add_map_length(resp, 7);
    struct buffer *out = reply_buffer(resp);
    buffer_add_text(out, "$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n");
    resp_add_bulk(out, SPAN(REDIS_VERSION));
    resp_add_bulk(out, SPAN("proto"));
    resp_add_number(out, ':', (int64_t)version);
    resp_add_bulk(out, SPAN("id"));
    resp_add_number(out, ':', resp->id);
    buffer_add_text(out, "$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n"
                         "$7\r\nmodules\r\n*0\r\n");
}

static void run_ping(struct resp_connection *resp, const struct span *arguments, size_t count) {
    if (count == 1)
        reply(resp, "+PONG\r\n");
    else
        resp_add_bulk(reply_buffer(resp), arguments[1]);
}

static void run_quit(struct resp_connection *resp, const struct span *arguments, size_t count) {
    reply(resp, "+OK\r\n");
    resp->is_quitting = true;
}

static void run_select(struct resp_connection *resp, const struct span *arguments, size_t count) {
    uint64_t database;
    bool valid = span_to_number(arguments[1], MAX_DATABASE, &database) && database < MAX_DATABASE;
    if (valid)
        resp->database = database;
    reply(resp, valid ? "+OK\r\n" : "-ERR DB index is out of range\r\n");
}

static void run_client(struct resp_connection *resp, const struct span *arguments, size_t count) {
    g_autofree char *name = g_ascii_strup(arguments[1].data, (gssize)MIN(arguments[1].size, 64));
    if (g_strv_contains(WORDS("SETNAME", "SETINFO", "NO-EVICT", "NO-TOUCH"), name))
        reply(resp, "+OK\r\n");
    else if (strcmp(name, "ID") == 0)
        resp_add_number(reply_buffer(resp), ':', resp->id);
    else if (strcmp(name, "GETNAME") == 0)
        reply(resp, resp->uses_resp3 ? "_\r\n" : "$-1\r\n");
    else
        resp_add_error(reply_buffer(resp), "ERR unknown subcommand '%s'", name);
}

static void run_info(struct resp_connection *resp, const struct span *arguments, size_t count) {
    resp_add_bulk(reply_buffer(resp),
                  SPAN("# Server\r\nredis_version:" REDIS_VERSION
                       "\r\nlifeguard_version:" LG_VERSION
                       "\r\nredis_mode:standalone\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"
                       "# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n"));
}

/* Clients send COMMAND to get hints and key positions. They also work with an empty reply. */
static void run_command_info(struct resp_connection *resp, const struct span *arguments,
                             size_t count) {
    if (count > 1 && span_equal_nocase(arguments[1], SPAN("DOCS")))
        add_map_length(resp, 0);
    else
        reply(resp,
              count > 1 && span_equal_nocase(arguments[1], SPAN("COUNT")) ? ":0\r\n" : "*0\r\n");
}

static void run_multi(struct resp_connection *resp, const struct span *arguments, size_t count) {
    reply(resp, resp->is_queueing ? "-ERR MULTI calls can not be nested\r\n" : "+OK\r\n");
    resp->is_queueing = true;
}

/*
 * EXEC and DISCARD. EXEC writes only the array's length. run_next() then reads the queued commands
 * in place of the socket's input, and their replies become the array's items.
 */
static void run_exec(struct resp_connection *resp, const struct span *arguments, size_t count) {
    bool discards = span_equal_nocase(arguments[0], SPAN("DISCARD"));
    if (!resp->is_queueing) {
        resp_add_error(reply_buffer(resp), "ERR %s without MULTI", discards ? "DISCARD" : "EXEC");
        return;
    }
    if (discards || resp->queueing_failed) {
        reply(resp, discards ? "+OK\r\n"
                             : "-EXECABORT Transaction discarded because of previous errors.\r\n");
        buffer_free(&resp->transaction);
    } else {
        resp_add_number(reply_buffer(resp), '*', (int64_t)resp->queued);
    }
    resp->is_queueing = resp->queueing_failed = false;
    resp->queued = 0;
}

/*
 * A web page can make a browser POST to this port, with commands in the body. As Redis does, close
 * the connection at a line that starts with "POST" or "Host:".
 */
static void run_http(struct resp_connection *resp, const struct span *arguments, size_t count) {
    reply(resp, "-ERR this port speaks the Redis protocol, not HTTP\r\n");
    resp->is_quitting = true;
}

enum { WITHOUT_TOKEN = 1, NEVER_QUEUED = 2 };

static const struct command {
    struct span name;
    size_t min_arguments, max_arguments; /* both count the command's name */
    command_runner *run;
    unsigned flags;
} COMMANDS[] = {
    {SPAN_INIT("cl.throttle"), 1, ANY, run_throttle, 0},
    {SPAN_INIT("lg.check"), 2, 4, run_check, 0},
    {SPAN_INIT("lg.peek"), 2, 4, run_peek, 0},
    {SPAN_INIT("lg.charge"), 2, 4, run_charge, 0},
    {SPAN_INIT("lg.refund"), 2, 5, run_refund, 0},
    {SPAN_INIT("lg.acquire"), 2, 3, run_acquire, 0},
    {SPAN_INIT("lg.renew"), 4, 4, run_renew, 0},
    {SPAN_INIT("lg.release"), 4, 4, run_release, 0},
    {SPAN_INIT("del"), 2, ANY, run_delete, 0},
    {SPAN_INIT("unlink"), 2, ANY, run_delete, 0},
    {SPAN_INIT("ping"), 1, 2, run_ping, 0},
    {SPAN_INIT("echo"), 2, 2, run_ping, 0},
    {SPAN_INIT("hello"), 1, ANY, run_hello, WITHOUT_TOKEN},
    {SPAN_INIT("auth"), 2, 3, run_auth, WITHOUT_TOKEN},
    {SPAN_INIT("quit"), 1, ANY, run_quit, WITHOUT_TOKEN | NEVER_QUEUED},
    {SPAN_INIT("select"), 2, 2, run_select, 0},
    {SPAN_INIT("client"), 2, ANY, run_client, 0},
    {SPAN_INIT("info"), 1, ANY, run_info, 0},
    {SPAN_INIT("command"), 1, ANY, run_command_info, 0},
    {SPAN_INIT("multi"), 1, 1, run_multi, NEVER_QUEUED},
    {SPAN_INIT("exec"), 1, 1, run_exec, NEVER_QUEUED},
    {SPAN_INIT("discard"), 1, 1, run_exec, NEVER_QUEUED},
    {SPAN_INIT("post"), 1, ANY, run_http, WITHOUT_TOKEN | NEVER_QUEUED},
    {SPAN_INIT("host:"), 1, ANY, run_http, WITHOUT_TOKEN | NEVER_QUEUED},
};

static bool enqueue(struct resp_connection *resp, const struct resp_command *command) {
    size_t size = buffer_size(&resp->transaction);
    resp_add_command(&resp->transaction, command);
    bool fits = buffer_size(&resp->transaction) <= RESP_MAX_COMMAND;
    if (!fits)
        buffer_truncate(&resp->transaction, size);
    resp->queued += fits;
    reply(resp, fits ? "+QUEUED\r\n" : "-ERR a transaction may have 1 MiB\r\n");
    return fits;
}

/* Returns false if the command was not accepted. */
static bool dispatch(struct resp_connection *resp, const struct resp_command *sent) {
    const struct command *command = COMMANDS;
    const struct command *end = COMMANDS + G_N_ELEMENTS(COMMANDS);
    while (command < end && !span_equal_nocase(command->name, sent->arguments[0]))
        command++;
    if (command == end) {
        resp_add_error(reply_buffer(resp), "ERR unknown command '%.*s'",
                       SPAN_ARGS(span_first(sent->arguments[0], 64)));
        return false;
    }
    if (sent->count < command->min_arguments || sent->count > command->max_arguments) {
        resp_add_error(reply_buffer(resp), "ERR wrong number of arguments for '%s' command",
                       command->name.data);
        return false;
    }
    if (!(command->flags & WITHOUT_TOKEN) && !is_authorized(resp)) {
        reply(resp, "-NOAUTH Authentication required.\r\n");
        return false;
    }
    if (resp->is_queueing && !(command->flags & NEVER_QUEUED))
        return enqueue(resp, sent);
    command->run(resp, sent->arguments, sent->count);
    return true;
}

void resp_run_command(struct resp_connection *resp, const struct resp_command *command) {
    if (!dispatch(resp, command))
        resp->queueing_failed |= resp->is_queueing;
}
