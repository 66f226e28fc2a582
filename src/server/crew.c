#include "server/crew.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/log.h"
#include "doors/admin/admin.h"
#include "doors/api/api.h"
#include "doors/gateway/gateway.h"
#include "doors/grpc/grpc.h"
#include "doors/resp/resp.h"
#include "engine/pause.h"
#include "net/listener.h"

/* Beyond max_connections, so that a flood does not shut out the operator and the health checks. */
#define ADMIN_CONNECTIONS 64

static const struct {
    const struct door_type *type;
    const char *plain_scheme, *secure_scheme;
} DOORS[DOOR_KINDS] = {
    [DOOR_GATEWAY] = {&GATEWAY_DOOR, "http://", "https://"},
    [DOOR_API] = {&API_DOOR, "http://", "https://"},
    [DOOR_RESP] = {&RESP_DOOR, "redis://", "rediss://"},
    [DOOR_GRPC] = {&GRPC_DOOR, "http://", "https://"},
    [DOOR_ADMIN] = {&ADMIN_DOOR, "http://", "https://"},
};

struct worker {
    struct crew *crew;
    struct station station;
    pthread_t thread;
    bool is_running;
    struct deployment *deployment;
    struct door *doors[DOOR_KINDS]; /* NULL where the policy had no section at the start */
};

struct entrance {
    struct listener listener;
    struct crew *crew; /* NULL unless it is listening */
    enum door_kind kind;
    size_t next_worker;
};

struct crew {
    /* The first worker accepts and deals out connections in turn, which spreads even a few. */
    struct entrance entrances[DOOR_KINDS];
    struct traffic traffic;
    struct crew_resources resources;
    struct timer pause_timer; /* on the first worker */
    struct pause_sync pause_sync;
    const struct deployment *offered; /* during crew_configure() */
    sem_t task_done;
    size_t size;
    struct worker *workers[];
};

struct handover {
    struct worker *worker;
    enum door_kind kind;
    int fd;
    union endpoint peer;
};

static void adopt_connection(void *argument) {
    g_autofree struct handover *handover = argument;
    struct worker *worker = handover->worker;
    enum door_kind kind = handover->kind;
    DOORS[kind].type->accept(worker->doors[kind], handover->fd, &handover->peer,
                             worker->deployment->listener_tls[kind]);
}

static void on_accepted(struct listener *listener, int fd, const union endpoint *peer) {
    struct entrance *entrance = CONTAINER_OF(listener, struct entrance, listener);
    struct crew *crew = entrance->crew;
    const struct deployment *deployment = crew->workers[0]->deployment;
    if (crew->traffic.connections >= deployment->policy->settings.max_connections +
                                         (entrance->kind == DOOR_ADMIN ? ADMIN_CONNECTIONS : 0)) {
        LOG_SELDOM("max_connections is reached, so new connections are turned away");
        if (!deployment->listener_tls[entrance->kind] && DOORS[entrance->kind].type->turn_away)
            DOORS[entrance->kind].type->turn_away(fd);
        close(fd);
        return;
    }
    crew->traffic.connections++;
    size_t index = entrance->next_worker++ % crew->size;
    struct handover *handover = g_new(struct handover, 1);
    *handover = (struct handover){crew->workers[index], entrance->kind, fd, *peer};
    if (index == 0)
        adopt_connection(handover);
    else
        loop_post(handover->worker->station.loop, adopt_connection, handover);
}

static void configure(struct worker *worker, const struct deployment *deployment) {
    deployment_free(worker->deployment);
    worker->deployment = deployment_copy(deployment);
    station_set_policy(&worker->station, deployment->policy);
    worker->station.upstream_tls = deployment->upstream_tls;
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        if (worker->doors[kind])
            DOORS[kind].type->configure(worker->doors[kind]);
}

/* Runs the task on each of the first `count` workers' threads, and waits for them all. */
static void run_on_workers(struct crew *crew, size_t count, void (*task)(void *worker)) {
    for (size_t i = 0; i < count; i++)
        loop_post(crew->workers[i]->station.loop, task, crew->workers[i]);
    for (size_t done = 0; done < count;)
        done += sem_wait(&crew->task_done) == 0;
}

static void configure_task(void *argument) {
    struct worker *worker = argument;
    configure(worker, worker->crew->offered);
    sem_post(&worker->crew->task_done);
}

void crew_configure(struct crew *crew, const struct deployment *deployment) {
    crew->offered = deployment;
    run_on_workers(crew, crew->size, configure_task);
}

static void stop_listening(struct crew *crew) {
    for (struct entrance *entrance = crew->entrances; entrance < crew->entrances + DOOR_KINDS;
         entrance++) {
        if (entrance->crew)
            listener_close(&entrance->listener);
        entrance->crew = NULL;
    }
}

static void stop_listening_task(void *argument) {
    struct crew *crew = ((struct worker *)argument)->crew;
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        if (crew->entrances[kind].crew)
            listener_accept_waiting(&crew->entrances[kind].listener);
    stop_listening(crew);
    sem_post(&crew->task_done);
}

static void drain_task(void *argument) {
    struct worker *worker = argument;
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        if (worker->doors[kind])
            DOORS[kind].type->drain(worker->doors[kind]);
    sem_post(&worker->crew->task_done);
}

void crew_drain(struct crew *crew) {
    run_on_workers(crew, 1, stop_listening_task);
    run_on_workers(crew, crew->size, drain_task);
}

size_t crew_connections(const struct crew *crew) {
    return crew->traffic.connections;
}

static void *work(void *argument) {
    pthread_setname_np(pthread_self(), "worker");
    loop_run(((struct worker *)argument)->station.loop);
    return NULL;
}

static void stop_task(void *argument) {
    loop_stop(((struct worker *)argument)->station.loop);
}

void crew_stop(struct crew *crew) {
    for (size_t i = 0; i < crew->size; i++) {
        struct worker *worker = crew->workers[i];
        if (worker->is_running) {
            loop_post(worker->station.loop, stop_task, worker);
            pthread_join(worker->thread, NULL);
        }
        if (i == 0)
            stop_listening(crew);
        struct store *store = worker->station.engine->store;
        if (crew->resources.fleet)
            fleet_store_stop(store);
        for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
            if (worker->doors[kind])
                DOORS[kind].type->close(worker->doors[kind]);
        station_set_policy(&worker->station, NULL);
        engine_free(worker->station.engine);
        if (crew->resources.fleet)
            fleet_store_free(store);
        deployment_free(worker->deployment);
        loop_free(worker->station.loop);
        g_free(worker);
    }
    sem_destroy(&crew->task_done);
    g_free(crew);
}

static bool add_worker(struct crew *crew, const struct deployment *deployment) {
    struct loop *loop = loop_new();
    if (!loop)
        return false;
    struct worker *worker = crew->workers[crew->size++] = g_new(struct worker, 1);
    struct store *store = crew->resources.fleet ? fleet_store_new(crew->resources.fleet, loop)
                                                : &crew->resources.memory->store;
    *worker = (struct worker){
        .crew = crew,
        .station = {.loop = loop,
                    .engine = engine_new(store, crew->resources.monitor, crew->size - 1),
                    .traffic = &crew->traffic,
                    .host = crew->resources.host}};
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        if (deployment->policy->settings.listeners[kind])
            worker->doors[kind] = DOORS[kind].type->open(&worker->station);
    configure(worker, deployment);
    return true;
}

static void on_pause_synced(struct pause_sync *sync) {
    struct crew *crew = CONTAINER_OF(sync, struct crew, pause_sync);
    struct loop *loop = crew->workers[0]->station.loop;
    timer_set(loop, &crew->pause_timer, loop_now(loop) + PAUSE_SYNC_EVERY_US);
}

static void on_pause_timer(struct timer *timer) {
    struct crew *crew = CONTAINER_OF(timer, struct crew, pause_timer);
    crew->pause_sync.done = on_pause_synced;
    if (pause_sync(&crew->pause_sync, crew->workers[0]->station.engine))
        on_pause_synced(&crew->pause_sync);
}

static bool start_threads(struct crew *crew) {
    crew->pause_timer.fire = on_pause_timer;
    if (crew->resources.fleet)
        timer_set(crew->workers[0]->station.loop, &crew->pause_timer, 1);
    /* The one that accepts goes last, so a failure leaves no connection behind. */
    for (size_t i = crew->size; i-- > 0;) {
        struct worker *worker = crew->workers[i];
        errno = pthread_create(&worker->thread, NULL, work, worker);
        worker->is_running = errno == 0;
        if (!worker->is_running)
            return false;
    }
    return true;
}

static bool listen_on_all(struct crew *crew, const struct settings *settings) {
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++) {
        struct entrance *entrance = &crew->entrances[kind];
        if (!settings->listeners[kind])
            continue;
        const union endpoint *endpoint = &settings->listeners[kind]->endpoint;
        if (!listener_open(&entrance->listener, crew->workers[0]->station.loop, endpoint,
                           on_accepted)) {
            const char *reason = strerror(errno);
            log_line("%s cannot listen on %s: %s", DOOR_NAMES[kind], endpoint_format(endpoint).text,
                     reason);
            return false;
        }
        entrance->crew = crew;
        entrance->kind = kind;
    }
    return true;
}

static void announce(const struct crew *crew, const struct deployment *deployment) {
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++) {
        if (!deployment->policy->settings.listeners[kind])
            continue;
        const union endpoint *endpoint = &crew->entrances[kind].listener.endpoint;
        const char *scheme =
            deployment->listener_tls[kind] ? DOORS[kind].secure_scheme : DOORS[kind].plain_scheme;
        log_line("%s listening on %s%s", DOOR_NAMES[kind],
                 endpoint->any.sa_family == AF_UNIX ? "" : scheme, endpoint_format(endpoint).text);
    }
    log_line("ready, with %zu thread%s", crew->size, crew->size == 1 ? "" : "s");
}

struct crew *crew_start(const struct deployment *deployment, struct crew_resources resources) {
    const struct settings *settings = &deployment->policy->settings;
    size_t size = resources.monitor->threads;
    struct crew *crew = g_malloc0(sizeof *crew + size * sizeof(struct worker *));
    crew->resources = resources;
    sem_init(&crew->task_done, 0, 0);
    while (crew->size < size && add_worker(crew, deployment)) {
    }
    if (crew->size == size && !listen_on_all(crew, settings)) {
        crew_stop(crew);
        return NULL;
    }
    if (crew->size < size || !start_threads(crew)) {
        log_line("cannot start %zu threads: %s", size, strerror(errno));
        crew_stop(crew);
        return NULL;
    }
    announce(crew, deployment);
    return crew;
}
