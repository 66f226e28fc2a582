#include "doors/door.h"

void station_set_policy(struct station *station, struct policy *policy) {
    edition_unpin(g_steal_pointer(&station->edition));
    if (!policy)
        return;
    station->edition = g_new(struct edition, 1);
    *station->edition = (struct edition){1, policy_ref(policy)};
}

struct stream_timeouts station_timeouts(const struct station *station) {
    const struct timeouts *timeouts = &station->edition->policy->settings.timeouts;
    return (struct stream_timeouts){timeouts->idle_us, timeouts->request_us, timeouts->transfer_us};
}

void edition_unpin(struct edition *edition) {
    if (!edition || --edition->pins > 0)
        return;
    policy_unref(edition->policy);
    g_free(edition);
}

static void on_connection_closed(struct session_server *server) {
    CONTAINER_OF(server, struct session_door, server)->door.station->traffic->connections--;
}

struct door *session_door_open(struct station *station, size_t size,
                               const struct session_protocol *protocol) {
    struct session_door *door = g_malloc0(size);
    door->door.station = station;
    door->server = (struct session_server){
        .loop = station->loop, .protocol = protocol, .connection_closed = on_connection_closed};
    return &door->door;
}

void session_door_configure(struct door *door) {
    ((struct session_door *)door)->server.timeouts = station_timeouts(door->station);
}

void session_door_accept(struct door *door, int fd, const union endpoint *peer, SSL_CTX *tls) {
    session_server_accept(&((struct session_door *)door)->server, fd, tls);
}

void session_door_drain(struct door *door) {
    session_server_drain(&((struct session_door *)door)->server);
}
