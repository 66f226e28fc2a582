#include "support.h"

#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#include "stores/memory/store.h"

static struct memory_store memory;
static struct worker_shared shared;
static struct worker_context context = {.shared = &shared};
static struct door *door;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_assert_true(sodium_init() >= 0);
    fuzz(size ? (struct span){(const char *)data, size} : SPAN(""));
    return 0;
}

struct policy *fuzz_policy(void) {
    static struct policy *policy;
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    if (!policy && !(policy = policy_load(FUZZ_FOLDER "/policy.yaml", errors, NULL)))
        g_error("%s", (char *)errors->pdata[0]);
    return policy;
}

struct caller_side {
    struct deferred turn;
    int fd;
    struct span unsent;
    size_t piece;
};

static void take_turn(struct deferred *turn) {
    struct caller_side *side = (struct caller_side *)turn;
    struct span piece = span_first(side->unsent, side->piece);
    ssize_t sent = send(side->fd, piece.data, piece.size, MSG_NOSIGNAL);
    side->unsent = span_after(side->unsent, (size_t)MAX(sent, 0));
    if (side->unsent.size == 0)
        shutdown(side->fd, SHUT_WR);
    char answer[4096];
    while (recv(side->fd, answer, sizeof answer, 0) > 0) {
    }
    if (shared.connections > 0)
        loop_defer(context.loop, turn);
    else
        loop_stop(context.loop);
}

static void set_up(const struct door_type *type) {
    struct monitor *monitor = monitor_new(1);
    monitor_attach_stats(monitor, fuzz_policy());
    g_assert_true(log_writer_open(monitor->log, "/dev/null"));
    context.loop = loop_new();
    context.max_descriptors = SIZE_MAX;
    context.engine = engine_new(&memory.store, monitor, 0);
    engine_set_policy(context.engine, fuzz_policy());
    door = door_open(type, &context);
    door_configure(door);
}

void converse(const struct door_type *type, struct span input) {
    if (!door)
        set_up(type);
    g_assert_true(lg_memory_store_open(&memory, TABLE_MIN_CAP) == LG_OK);
    int ends[2];
    g_assert_true(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    shared.connections++;
    door_accept(door, ends[0], &(union endpoint){.any.sa_family = AF_UNIX}, NULL);
    struct caller_side side = {
        {.run = take_turn}, ends[1], input, input.size / (1 + input.size % 5) + 1};
    loop_defer(context.loop, &side.turn);
    loop_run(context.loop);
    close(ends[1]);
    lg_memory_store_close(&memory);
    g_assert_true(context.engine->current->users == 1 && context.engine->monitor->waiting == 0);
}
