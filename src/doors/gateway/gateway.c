#include "doors/gateway/gateway.h"

void gateway_open(struct gateway *gateway, struct loop *loop, struct engine *engine,
                  struct gateway_shared *shared, void (*connection_closed)(struct http_server *)) {
    *gateway = (struct gateway){
        .server = {.loop = loop, .door = &GATEWAY_DOOR, .connection_closed = connection_closed},
        .engine = engine,
        .shared = shared,
    };
}

static struct origin origin_of(const struct upstream_settings *upstream, struct loop *loop,
                               SSL_CTX *tls) {
    return (struct origin){
        .loop = loop,
        .destination = {.host = upstream->host,
                        .port = upstream->port,
                        .tls = upstream->uses_tls ? tls : NULL,
                        .name = name_of(upstream->host)},
        .authority = span_of(upstream->authority),
        .path_prefix = span_of(upstream->path_prefix),
    };
}

void gateway_configure(struct gateway *gateway, struct policy *policy, SSL_CTX *upstream_tls) {
    const struct gateway_settings *settings = policy->settings.gateway;
    struct edition *edition =
        g_malloc0(sizeof *edition + settings->route_count * sizeof *edition->origins);
    edition->pins = 1;
    edition->policy = policy_ref(policy);
    if (upstream_tls && SSL_CTX_up_ref(upstream_tls))
        edition->upstream_tls = upstream_tls;
    for (size_t i = 0; i < settings->route_count; i++)
        if (!settings->routes[i].upstream->is_demo)
            edition->origins[i] =
                origin_of(settings->routes[i].upstream, gateway->server.loop, upstream_tls);

    if (gateway->edition)
        edition_unpin(gateway->edition);
    gateway->edition = edition;
    const struct timeouts *timeouts = &policy->settings.timeouts;
    gateway->server.timeouts =
        (struct http_timeouts){timeouts->idle_us, timeouts->request_us, timeouts->transfer_us};
}

void edition_unpin(struct edition *edition) {
    if (--edition->pins > 0)
        return;
    for (size_t i = 0; i < edition->policy->settings.gateway->route_count; i++)
        origin_close(&edition->origins[i]);
    SSL_CTX_free(edition->upstream_tls);
    policy_unref(edition->policy);
    g_free(edition);
}

void gateway_close(struct gateway *gateway) {
    http_server_close(&gateway->server);
    if (gateway->edition)
        edition_unpin(gateway->edition);
}
