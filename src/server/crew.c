#include "server/crew.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/log.h"
#include "doors/gateway/gateway.h"
#include "net/listener.h"
#include "server/cores.h"

struct worker {
    struct crew *crew;
    struct loop *loop;
    pthread_t thread;
    bool is_running;
    struct deployment *deployment;
    struct gateway gateway;
};

struct crew {
    /* The first worker accepts and deals out connections in turn, which spreads even a few. */
    struct listener listener;
    size_t next_worker;
    atomic_size_t connections;
    struct gateway_shared gateways;
    const struct deployment *offered; /* during crew_configure() */
    sem_t task_done;
    size_t size;
    struct worker *workers[];
};

struct handover {
    struct worker *worker;
    int fd;
    union endpoint peer;
};

static void adopt_connection(void *argument) {
    g_autofree struct handover *handover = argument;
    struct worker *worker = handover->worker;
    http_server_accept(&worker->gateway.server, handover->fd, &handover->peer,
                       worker->deployment->gateway_tls);
}

static void on_accepted(struct listener *listener, int fd, const union endpoint *peer) {
    struct crew *crew = CONTAINER_OF(listener, struct crew, listener);
    const struct deployment *deployment = crew->workers[0]->deployment;
    if (crew->connections >= deployment->policy->settings.max_connections) {
        LOG_SELDOM("max_connections is reached, so new connections are turned away");
        if (!deployment->gateway_tls)
            http_server_turn_away(fd);
        close(fd);
        return;
    }
    crew->connections++;
    size_t index = crew->next_worker++ % crew->size;
    struct handover *handover = g_new(struct handover, 1);
    *handover = (struct handover){crew->workers[index], fd, *peer};
    if (index == 0)
        adopt_connection(handover);
    else
        loop_post(handover->worker->loop, adopt_connection, handover);
}

static void on_connection_closed(struct http_server *server) {
    CONTAINER_OF(server, struct worker, gateway.server)->crew->connections--;
}

static void configure(struct worker *worker, const struct deployment *deployment) {
    deployment_free(worker->deployment);
    worker->deployment = deployment_copy(deployment);
    gateway_configure(&worker->gateway, deployment->policy, deployment->upstream_tls);
}

/* Runs the task on each of the first `count` workers' threads, and waits for them all. */
static void run_on_workers(struct crew *crew, size_t count, void (*task)(void *worker)) {
    for (size_t i = 0; i < count; i++)
        loop_post(crew->workers[i]->loop, task, crew->workers[i]);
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

static void stop_listening_task(void *argument) {
    struct crew *crew = ((struct worker *)argument)->crew;
    listener_close(&crew->listener);
    sem_post(&crew->task_done);
}

static void drain_task(void *argument) {
    struct worker *worker = argument;
    http_server_drain(&worker->gateway.server);
    sem_post(&worker->crew->task_done);
}

void crew_drain(struct crew *crew) {
    run_on_workers(crew, 1, stop_listening_task);
    run_on_workers(crew, crew->size, drain_task);
}

size_t crew_connections(const struct crew *crew) {
    return crew->connections;
}

static void *work(void *argument) {
    pthread_setname_np(pthread_self(), "worker");
    loop_run(((struct worker *)argument)->loop);
    return NULL;
}

static void stop_task(void *argument) {
    loop_stop(((struct worker *)argument)->loop);
}

void crew_stop(struct crew *crew) {
    for (size_t i = 0; i < crew->size; i++) {
        struct worker *worker = crew->workers[i];
        if (worker->is_running) {
            loop_post(worker->loop, stop_task, worker);
            pthread_join(worker->thread, NULL);
        }
        gateway_close(&worker->gateway);
        engine_free(worker->gateway.engine);
        deployment_free(worker->deployment);
        loop_free(worker->loop);
        g_free(worker);
    }
    sem_destroy(&crew->task_done);
    g_free(crew);
}

static bool add_worker(struct crew *crew, const struct deployment *deployment,
                       struct store *store) {
    struct loop *loop = loop_new();
    if (!loop)
        return false;
    struct worker *worker = crew->workers[crew->size++] = g_new(struct worker, 1);
    *worker = (struct worker){.crew = crew, .loop = loop};
    gateway_open(&worker->gateway, loop, engine_new(store), &crew->gateways, on_connection_closed);
    configure(worker, deployment);
    return true;
}

static bool start_threads(struct crew *crew) {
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

struct crew *crew_start(const struct deployment *deployment, struct store *store) {
    const struct settings *settings = &deployment->policy->settings;
    const union endpoint *endpoint = &settings->gateway->listener.endpoint;
    size_t size = settings->threads ? settings->threads : usable_cores();
    struct crew *crew = g_malloc0(sizeof *crew + size * sizeof(struct worker *));
    sem_init(&crew->task_done, 0, 0);
    while (crew->size < size && add_worker(crew, deployment, store)) {
    }
    if (crew->size == size &&
        !listener_open(&crew->listener, crew->workers[0]->loop, endpoint, on_accepted)) {
        const char *reason = g_strerror(errno);
        log_line("cannot listen on %s: %s", endpoint_format(endpoint).text, reason);
    } else if (crew->size < size || !start_threads(crew)) {
        log_line("cannot start %zu threads: %s", size, g_strerror(errno));
    } else {
        const char *scheme = deployment->gateway_tls ? "https://" : "http://";
        log_line("gateway listening on %s%s with %zu thread%s",
                 endpoint->any.sa_family == AF_UNIX ? "" : scheme,
                 endpoint_format(&crew->listener.endpoint).text, size, size == 1 ? "" : "s");
        return crew;
    }
    crew_stop(crew);
    return NULL;
}
