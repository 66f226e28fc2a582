#include "server/upgrade/relay.h"

#include <glib.h>
#include <unistd.h>

#include "base/log.h"
#include "server/upgrade/channel.h"

/* One list of fields serves both directions, so that the two cannot differ. */
struct codec {
    struct buffer *out; /* NULL to read from `in` */
    struct span in;
};

static uint64_t pass_word(struct codec *codec, uint64_t word) {
    if (!codec->out)
        return message_cut_word(&codec->in);
    message_add_word(codec->out, word);
    return word;
}

#define PASS(codec, field) ((field) = (typeof(field))pass_word(codec, (uint64_t)(field)))

static struct span pass_bytes(struct codec *codec, struct span bytes) {
    if (codec->out) {
        message_add_word(codec->out, bytes.size);
        buffer_add(codec->out, bytes);
        return bytes;
    }
    size_t size = message_cut_word(&codec->in);
    bytes = span_first(codec->in, size);
    codec->in = span_after(codec->in, bytes.size);
    return bytes;
}

static void pass_check(struct codec *codec, struct check *check) {
    PASS(codec, check->operation);
    PASS(codec, check->shadow);
    PASS(codec, check->has_own_counter);
    PASS(codec, check->wants_refill_time);
    PASS(codec, check->rate.algorithm);
    PASS(codec, check->rate.count);
    PASS(codec, check->rate.capacity);
    PASS(codec, check->rate.period_us);
    PASS(codec, check->rate.window.now_us);
    PASS(codec, check->rate.window.start_us);
    PASS(codec, check->rate.window.end_us);
    PASS(codec, check->rate.window.previous_start_us);
    PASS(codec, check->rate.window.next_end_us);
    PASS(codec, check->cost);
    PASS(codec, check->lease);
    PASS(codec, check->charged_at_us);
    PASS(codec, check->max_delay_us);
    PASS(codec, check->ban_us);
    struct span scope =
        pass_bytes(codec, (struct span){(char *)&check->scope, sizeof check->scope});
    memmove(&check->scope, scope.data, MIN(scope.size, sizeof check->scope));
    struct span client = pass_bytes(codec, (struct span){check->client, check->client_size});
    check->client = client.data;
    check->client_size = client.size;
}

static void pass_answer(struct codec *codec, struct store_call *call) {
    PASS(codec, call->time_us);
    call->has_time = true;
    for (size_t i = 0; i < call->count; i++) {
        struct check *check = &call->checks[i];
        PASS(codec, check->verdict.allowed);
        PASS(codec, check->verdict.starts_ban);
        PASS(codec, check->verdict.lifts_ban);
        PASS(codec, check->verdict.banned_us);
        PASS(codec, check->verdict.remaining);
        PASS(codec, check->verdict.used);
        PASS(codec, check->verdict.retry_after_us);
        PASS(codec, check->verdict.reset_after_us);
        PASS(codec, check->verdict.refill_after_us);
        PASS(codec, check->verdict.delay_us);
        PASS(codec, check->verdict.at_us);
        PASS(codec, check->fingerprint[0]);
        PASS(codec, check->fingerprint[1]);
    }
}

static bool ask_successor(struct relay *relay, struct store_call *call) {
    struct codec codec = {.out = &relay->message};
    buffer_clear(&relay->message);
    PASS(&codec, call->count);
    PASS(&codec, call->is_batch);
    for (size_t i = 0; i < call->count; i++) {
        call->checks[i].verdict = (struct verdict){0};
        pass_check(&codec, &call->checks[i]);
    }
    if (!channel_send(relay->channel, buffer_span(&relay->message)) ||
        !channel_receive(relay->channel, &relay->message))
        return false;
    pass_answer(&(struct codec){.in = buffer_span(&relay->message)}, call);
    return true;
}

/* The old process may be of a later version, with operations and algorithms that this one lacks. */
static bool is_known(const struct check *check) {
    return check->operation <= OPERATION_CANCEL && check->rate.algorithm < ALGORITHM_BAN;
}

bool relay_answer_call(int channel, struct store *store, struct buffer *message) {
    if (!channel_receive(channel, message))
        return false;
    struct codec codec = {.in = buffer_span(message)};
    struct store_call call = {0};
    PASS(&codec, call.count);
    PASS(&codec, call.is_batch);
    if (call.count > codec.in.size / sizeof(uint64_t))
        return false;
    g_autofree struct check *checks = g_new0(struct check, call.count);
    call.checks = checks;
    bool knows_all = true;
    for (size_t i = 0; i < call.count; i++) {
        pass_check(&codec, &checks[i]);
        knows_all &= is_known(&checks[i]);
    }
    if (!knows_all)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer ignores g_autofree
        return false;
    store->run(store, &call);
    buffer_clear(message);
    pass_answer(&(struct codec){.out = message}, &call);
    return channel_send(channel, buffer_span(message));
}

static bool run(struct store *store, struct store_call *call) {
    struct relay *relay = (struct relay *)store;
    pthread_mutex_lock(&relay->lock);
    if (relay->channel >= 0 && !ask_successor(relay, call)) {
        log_line("the new process does not answer, so this one goes on from its own counters");
        close(relay->channel);
        relay->channel = -1;
    }
    if (relay->channel < 0)
        relay->memory->store.run(&relay->memory->store, call);
    pthread_mutex_unlock(&relay->lock);
    return true;
}

static const struct store *own_store(const struct store *relay) {
    return &((const struct relay *)relay)->memory->store;
}

static int64_t wall_time(const struct store *store) {
    return own_store(store)->wall_time(own_store(store));
}

static int64_t clock_offset(const struct store *store, const struct store_call *call) {
    return own_store(store)->clock_offset(own_store(store), call);
}

void relay_init(struct relay *relay, struct memory_store *memory) {
    *relay = (struct relay){.store = {run, wall_time, clock_offset, false},
                            .memory = memory,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .channel = -1};
}

void relay_free(struct relay *relay) {
    if (relay->channel >= 0)
        close(relay->channel);
    buffer_free(&relay->message);
}
