/* One server's health. It is up once a probe has written to it, and down at its first failure. */
#include "redis/server.h"

#include <sodium.h>

#define PROBE_EVERY_US 250000
/* A server that keeps hanging up is not called in a tight loop. */
#define SHORTEST_PROBE_GAP_US 20000
#define LEAST_PROBE_PATIENCE_US G_USEC_PER_SEC

static void schedule_probe(struct server *server) {
    struct loop *loop = server->client->loop;
    int64_t gap_us = server->state == SERVER_DOWN ? PROBE_EVERY_US : SHORTEST_PROBE_GAP_US;
    timer_set(loop, &server->probe_timer, MAX(loop_now(loop) + 1, server->probed_us + gap_us));
}

void server_set_state(struct server *server, enum server_state state, const char *why) {
    struct redis_client *client = server->client;
    server->state = state;
    if (state == SERVER_DOWN && !server->is_reported)
        health_report_down(client->health, server->name, why);
    else if (state == SERVER_UP && server->is_reported)
        health_report_back(client->health, server->name, false);
    if (state != SERVER_AWAITED)
        server->is_reported = state == SERVER_DOWN;
    if (state != SERVER_UP)
        discovery_hurry(client);
}

void server_start_over(struct server *server, enum server_state state, const char *why) {
    if (server->state == SERVER_UP || state == SERVER_DOWN)
        server_set_state(server, state, why);
    schedule_probe(server);
}

/* Redis closes idle connections and restarts quickly, so a first hang-up is given a chance. */
static void on_link_failed(struct redis_link *link) {
    struct server *server = CONTAINER_OF(link, struct server, link);
    bool may_be_well = server->state == SERVER_UP && !link->timed_out;
    server_start_over(server, may_be_well ? SERVER_AWAITED : SERVER_DOWN, link->error);
}

static void on_probe_answered(struct awaited *probe, const redisReply *reply) {
    struct server *server = CONTAINER_OF(probe, struct server, probe);
    struct redis_client *client = server->client;
    server->is_probing = false;
    if (!reply)
        return;
    struct span text = reply_text(reply);
    bool is_error = reply->type == REDIS_REPLY_ERROR;
    bool is_redirected = is_error && (error_is(text, "MOVED") || error_is(text, "ASK"));
    if (is_redirected && client->settings->topology != REDIS_CLUSTER) {
        server_start_over(server, SERVER_DOWN, "it is part of a Cluster; list it under 'cluster'");
    } else if (is_error && strstr(text.data, "unauthenticated")) {
        /* The script is longer than Redis takes from a stranger. */
        server_start_over(server, SERVER_DOWN, "NOAUTH it wants a password; put one in its URL");
    } else if (is_error && !is_redirected) {
        server_start_over(server, SERVER_DOWN, text.data);
    } else if (!is_error && !calls_take_time(server, &text)) {
        server_start_over(server, SERVER_DOWN, "its answer to the script makes no sense");
    } else if (server->state == SERVER_DOWN &&
               loop_now(client->loop) - server->probed_us > calls_patience(client)) {
        /* Too slow for a call, unless it was the connecting that took the time. */
        server->keeps_link = true;
        schedule_probe(server);
    } else {
        server->knows_script = !is_error;
        timer_stop(&server->probe_timer);
        server_set_state(server, SERVER_UP, NULL);
        health_report_connected(client->health);
        client->events->server_is_up(client->events);
        client_retry_waiting(client);
    }
}

/* A write shows a replica, a full memory and missing rights too. */
static void add_probe_check(struct server *server) {
    struct redis_client *client = server->client;
    struct digest digest = {{0}};
    for (uint32_t n = 1; client->settings->topology == REDIS_CLUSTER &&
                         client->places[digest_slot(&digest)] != server;
         n++)
        memcpy(&digest, &n, sizeof n);
    struct check check = {.operation = OPERATION_BAN,
                          .rate = {.algorithm = ALGORITHM_FIXED_WINDOW, .period_us = LG_SECOND},
                          .client = &digest,
                          .ban_us = LG_MILLISECOND};
    batch_add(&client->batch, client->settings->prefix, &check, 1, true);
}

static void on_probe_due(struct timer *timer) {
    struct server *server = CONTAINER_OF(timer, struct server, probe_timer);
    struct redis_client *client = server->client;
    int64_t now_us = loop_now(client->loop);
    if (server->is_probing)
        return;
    if (server->link.awaited.head) {
        timer_set(client->loop, timer, now_us + LG_MILLISECOND);
        return;
    }
    /* The name may lead to another server by now. */
    if (!server->keeps_link)
        redis_link_close(&server->link, "");
    server->keeps_link = false;
    server->is_probing = true;
    server->probed_us = now_us;
    server->probe = (struct awaited){
        .answered = on_probe_answered,
        .deadline_us = now_us + MAX(client->settings->timeout_us, LEAST_PROBE_PATIENCE_US)};
    if (server->slots > 0)
        add_probe_check(server);
    batch_write(&client->batch, true, redis_link_begin_command(&server->link, &server->probe));
}

struct server *server_new(struct redis_client *client, const struct redis_address *address) {
    struct server *server = g_new(struct server, 1);
    *server = (struct server){.client = client,
                              .name = redis_address_name(address),
                              .flush.run = calls_flush,
                              .probe_timer.fire = on_probe_due};
    crypto_generichash(server->hash_key, sizeof server->hash_key,
                       (const unsigned char *)server->name, strlen(server->name), NULL, 0);
    redis_link_init(&server->link, client->loop, address, client->tls, on_link_failed);
    g_ptr_array_add(client->servers, server);
    schedule_probe(server);
    return server;
}

void server_free(struct server *server) {
    struct redis_client *client = server->client;
    g_ptr_array_remove_fast(client->servers, server);
    redis_link_free(&server->link);
    timer_stop(&server->probe_timer);
    chore_cancel(client->loop, &server->flush);
    if (server->is_reported && !client->is_closing)
        health_report_back(client->health, server->name, true);
    g_free(server->name);
    g_free(server);
}
