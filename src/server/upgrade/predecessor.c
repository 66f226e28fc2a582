#include "server/upgrade/predecessor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/log.h"
#include "server/upgrade/channel.h"
#include "server/upgrade/relay.h"
#include "stores/memory/snapshot.h"

struct predecessor {
    GHashTable *descriptors; /* by name; those that have not been taken */
    int channel;
    struct store *store; /* NULL until the thread has started */
    pthread_t thread;
    atomic_bool has_ended;
};

static int take(struct predecessor *predecessor, const char *name) {
    void *fd;
    if (!predecessor || !g_hash_table_lookup_extended(predecessor->descriptors, name, NULL, &fd))
        return -1;
    g_hash_table_remove(predecessor->descriptors, name);
    return GPOINTER_TO_INT(fd);
}

struct predecessor *predecessor_find(void) {
    if (!g_getenv(UPGRADE_VARIABLE))
        return NULL;
    struct predecessor *predecessor = g_new0(struct predecessor, 1);
    predecessor->descriptors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (struct span list = span_of(g_getenv(UPGRADE_VARIABLE)); list.size > 0;) {
        struct span number = span_cut(&list, ',');
        struct span name = span_cut(&number, '=');
        uint64_t fd;
        if (span_to_number(number, INT_MAX, &fd) && fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0)
            g_hash_table_insert(predecessor->descriptors, g_strndup(name.data, name.size),
                                GINT_TO_POINTER(fd));
    }
    predecessor->channel = take(predecessor, "channel");
    return predecessor;
}

int predecessor_take_state_lock(struct predecessor *predecessor) {
    return take(predecessor, STATE_LOCK_NAME);
}

static bool is_bound_to(int fd, const union endpoint *wanted, bool takes_any_port) {
    union endpoint bound = {0};
    if (getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) != 0)
        return false;
    if (takes_any_port && wanted->any.sa_family != AF_UNIX && bound.any.sa_family != AF_UNIX &&
        wanted->v4.sin_port == 0)
        bound.v4.sin_port = 0;
    return strcmp(endpoint_format(&bound).text, endpoint_format(wanted).text) == 0;
}

int predecessor_take_listener(struct predecessor *predecessor, const char *name,
                              const union endpoint *endpoint) {
    if (!predecessor)
        return -1;
    GHashTableIter each;
    g_hash_table_iter_init(&each, predecessor->descriptors);
    for (void *old_name, *fd; g_hash_table_iter_next(&each, &old_name, &fd);)
        if (is_bound_to(GPOINTER_TO_INT(fd), endpoint, strcmp(old_name, name) == 0))
            return take(predecessor, old_name);
    return -1;
}

static bool send_go_ahead(int channel) {
    uint64_t version = UPGRADE_PROTOCOL;
    return channel_send(channel, (struct span){(const char *)&version, sizeof version});
}

static bool is_time_span(int64_t time_us) {
    return time_us >= -MAX_TIME && time_us <= MAX_TIME;
}

static bool receive_state(int channel, struct buffer *message, struct memory_store *memory,
                          int64_t *paused_until_us) {
    if (!send_go_ahead(channel) || !channel_receive(channel, message) ||
        buffer_size(message) < SNAPSHOT_KEY_SIZE)
        return false;
    memcpy(lg_snapshot_key(memory->table), buffer_span(message).data, SNAPSHOT_KEY_SIZE);
    struct span words = span_after(buffer_span(message), SNAPSHOT_KEY_SIZE);
    uint64_t parts = message_cut_word(&words);
    /* With the same clock, a refund that the old process sends finds its charge. */
    memory->clock.offset_us = (int64_t)message_cut_word(&words);
    memory->lag_us = (int64_t)message_cut_word(&words);
    *paused_until_us = (int64_t)message_cut_word(&words);
    if (!is_time_span(memory->clock.offset_us) || !is_time_span(memory->lag_us) ||
        !is_time_span(*paused_until_us) || (uint64_t)memory_store_now(memory) > MAX_TIME)
        return false;
    for (; parts > 0 && channel_receive(channel, message); parts--) {
        const unsigned char *records = (const unsigned char *)buffer_span(message).data;
        if (!lg_snapshot_is_valid(records, buffer_size(message), WITH_LEASES))
            return false;
        lg_snapshot_import(memory->table, records, buffer_size(message), 0,
                           memory_store_now(memory));
    }
    return parts == 0;
}

bool predecessor_take_state(struct predecessor *predecessor, struct memory_store *memory,
                            int64_t *paused_until_us) {
    if (!predecessor)
        return true;
    struct buffer message = {0};
    bool has_state = receive_state(predecessor->channel, &message, memory, paused_until_us);
    buffer_free(&message);
    if (!has_state) {
        log_line("cannot take over: the old process has not sent its counters");
        return false;
    }
    struct table_statistics statistics = lg_table_statistics(memory->table);
    log_line("counters and bans taken over from process %d: %zu", getppid(), statistics.keys);
    if (statistics.evictions > 0)
        log_line("warning: store.memory is too small for them all, so the %" G_GUINT64_FORMAT
                 " emptiest counters were left out",
                 statistics.evictions);
    return true;
}

/* The wait for a call has no deadline. It ends with the old process, or with this one. */
static void *answer_calls(void *argument) {
    struct predecessor *predecessor = argument;
    pthread_setname_np(pthread_self(), "predecessor");
    struct pollfd channel = {.fd = predecessor->channel, .events = POLLIN};
    struct buffer message = {0};
    while (poll(&channel, 1, -1) < 0
               ? errno == EINTR
               : relay_answer_call(channel.fd, predecessor->store, &message)) {
    }
    buffer_free(&message);
    /* If its call was not understood, the old process need not wait for an answer. */
    shutdown(channel.fd, SHUT_RDWR);
    predecessor->has_ended = true;
    return NULL;
}

/* A listener that the new policy has dropped must not stay open with nobody to accept. */
static void close_unused(struct predecessor *predecessor) {
    GHashTableIter each;
    g_hash_table_iter_init(&each, predecessor->descriptors);
    for (void *fd; g_hash_table_iter_next(&each, NULL, &fd); g_hash_table_iter_remove(&each))
        close(GPOINTER_TO_INT(fd));
}

void predecessor_relieve(struct predecessor *predecessor, struct store *store) {
    if (!predecessor)
        return;
    close_unused(predecessor);
    predecessor->store = store;
    if (pthread_create(&predecessor->thread, NULL, answer_calls, predecessor) != 0)
        g_error("cannot start a thread");
    send_go_ahead(predecessor->channel);
}

bool predecessor_is_running(const struct predecessor *predecessor) {
    return predecessor && predecessor->store && !predecessor->has_ended;
}

void predecessor_free(struct predecessor *predecessor) {
    if (!predecessor)
        return;
    /*
     * After a failure the channel closes only at the exit, which lets the errors be printed first.
     */
    if (predecessor->store) {
        shutdown(predecessor->channel, SHUT_RDWR);
        pthread_join(predecessor->thread, NULL);
        close(predecessor->channel);
    }
    close_unused(predecessor);
    g_hash_table_unref(predecessor->descriptors);
    g_free(predecessor);
}
