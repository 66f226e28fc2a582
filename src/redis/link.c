#include "redis/link.h"

#include "redis/codec.h"

#define READ_SIZE ((size_t)64 << 10)
/* The largest is a Cluster's map, with a range for each slot. */
#define MAX_REPLY ((size_t)32 << 20)

static void add_greetings(struct redis_link *link) {
    const struct redis_address *address = &link->address;
    if (address->password) {
        command_begin(&link->unsent, address->user ? 3 : 2);
        command_add(&link->unsent, SPAN("AUTH"));
        if (address->user)
            command_add(&link->unsent, span_of(address->user));
        command_add(&link->unsent, span_of(address->password));
    }
    if (address->database) {
        char number[16];
        g_snprintf(number, sizeof number, "%u", address->database);
        command_begin(&link->unsent, 2);
        command_add(&link->unsent, SPAN("SELECT"));
        command_add(&link->unsent, span_of(number));
    }
    link->greetings = (address->password != NULL) + (address->database != 0);
}

static void disconnect(struct redis_link *link, const char *why) {
    g_strlcpy(link->error, why, sizeof link->error);
    if (link->state == LINK_OPEN || (link->state == LINK_DIALING && link->dial.is_open)) {
        /* What is still on its way must not arrive after we have decided without it. */
        if (link->awaited.head)
            stream_abort(&link->stream);
        stream_close(&link->stream);
    }
    if (link->reader)
        redisReaderFree(g_steal_pointer(&link->reader));
    buffer_free(&link->unsent);
    timer_stop(&link->timer);
    chore_cancel(link->stream.loop, &link->chore);
    link->state = LINK_CLOSED;
}

static void end(struct redis_link *link, const char *why, bool is_failure) {
    disconnect(link, why);
    GQueue orphans = link->awaited;
    g_queue_init(&link->awaited);
    if (is_failure && link->failed)
        link->failed(link);
    for (GList *place; (place = g_queue_pop_head_link(&orphans));)
        ((struct awaited *)place->data)->answered(place->data, NULL);
}

void redis_link_close(struct redis_link *link, const char *why) {
    end(link, why, false);
}

/* Returns why the connection is no good, or NULL. `problem` has room for a message. */
static const char *take_reply(struct redis_link *link, const redisReply *reply, char *problem,
                              size_t room) {
    if (link->greetings > 0) {
        link->greetings--;
        if (reply->type != REDIS_REPLY_ERROR)
            return NULL;
        /* A server that does not know AUTH quotes its arguments. */
        struct span text = span_before(span_before(reply_text(reply), '\''), '`');
        g_snprintf(problem, (gulong)room, "%.*s", SPAN_ARGS(text));
        return problem;
    }
    GList *place = g_queue_pop_head_link(&link->awaited);
    if (!place)
        return "it sent a reply that nothing had asked for";
    ((struct awaited *)place->data)->answered(place->data, reply);
    return NULL;
}

static const char *receive(struct redis_link *link, char *problem, size_t room) {
    struct stream *stream = &link->stream;
    while (stream_read(stream, READ_SIZE) && buffer_size(&stream->in) > 0) {
        struct span bytes = buffer_span(&stream->in);
        if (redisReaderFeed(link->reader, bytes.data, bytes.size) != REDIS_OK ||
            link->reader->len > MAX_REPLY)
            return "its reply is too large";
        buffer_clear(&stream->in);
        for (void *reply = link; reply;) {
            if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
                return "it does not speak the Redis protocol";
            const char *fault = reply ? take_reply(link, reply, problem, room) : NULL;
            freeReplyObject(reply);
            if (fault)
                return fault;
        }
    }
    if (stream->ended || stream->broken)
        return stream->error ? stream->error : "it closed the connection";
    return NULL;
}

static const char *connect_step(struct redis_link *link) {
    enum dial_state state = dial_step(&link->dial);
    if (state == DIAL_CONNECTED) {
        link->state = LINK_OPEN;
        link->reader = redisReaderCreate();
        if (!link->reader)
            return "there is no memory for a connection";
        buffer_add(stream_output(&link->stream), buffer_span(&link->unsent));
        buffer_free(&link->unsent);
    }
    return state == DIAL_FAILED ? link->dial.error : NULL;
}

static int64_t first_deadline(struct redis_link *link) {
    const struct awaited *first = g_queue_peek_head(&link->awaited);
    return first ? first->deadline_us : NO_DEADLINE;
}

static void run(struct redis_link *link) {
    struct loop *loop = link->stream.loop;
    char problem[sizeof link->error];
    const char *fault = link->state == LINK_DIALING ? connect_step(link) : NULL;
    if (link->state == LINK_OPEN && !fault) {
        /* We may have been held up ourselves, with the reply already here. */
        link->stream.may_read |= first_deadline(link) <= loop_now(loop);
        while (stream_write(&link->stream)) {
        }
        fault = receive(link, problem, sizeof problem);
        stream_rest(&link->stream);
    }
    link->timed_out = !fault && first_deadline(link) <= loop_now(loop);
    if (fault || link->timed_out)
        end(link, fault ? fault : "it did not answer in time", true);
    else
        timer_set(loop, &link->timer,
                  MIN(first_deadline(link),
                      link->state == LINK_DIALING ? link->dial.wake_us : NO_DEADLINE));
}

void redis_link_send(struct redis_link *link) {
    chore_cancel(link->stream.loop, &link->chore);
    if (link->state != LINK_CLOSED)
        run(link);
}

void redis_link_poll(struct redis_link *link) {
    link->stream.may_read = true;
    if (link->state == LINK_OPEN)
        run(link);
}

static void on_stream(struct stream *stream) {
    run(CONTAINER_OF(stream, struct redis_link, stream));
}

static void on_timer(struct timer *timer) {
    run(CONTAINER_OF(timer, struct redis_link, timer));
}

static void on_chore(struct chore *chore) {
    run(CONTAINER_OF(chore, struct redis_link, chore));
}

struct buffer *redis_link_begin_command(struct redis_link *link, struct awaited *awaited) {
    struct loop *loop = link->stream.loop;
    if (link->state == LINK_CLOSED) {
        link->state = LINK_DIALING;
        destination_version(&link->destination, loop_now(loop));
        /* Half, so that a second address gets its turn. */
        link->dial = dial_begin(&link->destination, &link->stream,
                                (awaited->deadline_us - loop_now(loop)) / 2);
        add_greetings(link);
    }
    awaited->place = (GList){.data = awaited};
    g_queue_push_tail_link(&link->awaited, &awaited->place);
    chore_ask(loop, &link->chore);
    return link->state == LINK_OPEN ? stream_output(&link->stream) : &link->unsent;
}

void redis_link_init(struct redis_link *link, struct loop *loop,
                     const struct redis_address *address, SSL_CTX *tls,
                     void (*failed)(struct redis_link *)) {
    *link = (struct redis_link){.address = *address,
                                .stream = {.loop = loop, .wake = on_stream},
                                .timer.fire = on_timer,
                                .chore.run = on_chore,
                                .failed = failed};
    link->address.host = g_strdup(address->host);
    link->destination = (struct destination){.host = link->address.host,
                                             .port = address->port,
                                             .tls = address->uses_tls ? tls : NULL,
                                             .name = name_of(address->host)};
}

void redis_link_free(struct redis_link *link) {
    redis_link_close(link, "it is no longer needed");
    g_free((char *)link->address.host);
}
