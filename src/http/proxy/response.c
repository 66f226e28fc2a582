/* The proxy's states from the head of the response on. */
#include "core/assert.h"
#include "http/proxy/states.h"

/*
 * A client that closes during a response has either left or only finished sending. The next write
 * shows which. If there is nothing to write for this long, the client counts as having left.
 */
#define CLOSED_CLIENT_GRACE_US G_USEC_PER_SEC
#define LONGEST_READ_FOR_TRAILERS_US (INT64_C(600) * G_USEC_PER_SEC)
#define LARGEST_READ_FOR_END ((size_t)1 << 20)

void proxy_begin_head(struct proxy *proxy, struct header_names omitted) {
    ASSERT(proxy->state == PROXY_AWAITING_HEAD);
    forward_response_head(proxy->exchange, &proxy->call.response->head, omitted);
}

void proxy_end_head(struct proxy *proxy) {
    const struct http_head *head = &proxy->call.response->head;
    int64_t length = head->has_unsized_body ? HTTP_UNSIZED_BODY : HTTP_NO_BODY;
    if (head->has_length && head->status != 204)
        length = proxy->filter.may_shorten && head->length > 0 ? HTTP_UNSIZED_BODY
                                                               : (int64_t)head->length;
    proxy->can_resend = false;
    buffer_recycle(&proxy->body_start);
    if (proxy->route.drops_response_body && !proxy->call.response->is_complete) {
        http_end_head(proxy->exchange, 0);
        http_end_response(proxy->exchange);
        proxy->client_left_at_us = http_now(proxy->exchange);
        proxy->state = PROXY_DISCARDING;
        return;
    }
    http_end_head(proxy->exchange, length);
    proxy->client_had_closed = http_client_state(proxy->exchange) != CLIENT_OPEN;
    proxy->state = head->status == 101 ? PROXY_TUNNELLING : PROXY_RELAYING;
}

static bool client_has_left(struct proxy *proxy, bool has_progressed) {
    enum client_state state = http_client_state(proxy->exchange);
    return state == CLIENT_GONE ||
           (state == CLIENT_HALF_CLOSED && !has_progressed && !proxy->client_had_closed &&
            proxy_has_been_quiet(proxy, CLOSED_CLIENT_GRACE_US));
}

/* Whether the caller needs the rest of a response that the client will not get. */
static bool awaits_rest(struct proxy *proxy) {
    struct http_exchange *exchange = proxy->exchange;
    int64_t left_at_us = proxy->client_left_at_us;
    return (proxy->wants_trailers && proxy->call.response->head.may_have_trailers &&
            !http_has_passed(exchange, left_at_us + LONGEST_READ_FOR_TRAILERS_US)) ||
           !http_has_passed(exchange, left_at_us + proxy->filter.read_on_us) ||
           (proxy->wants_end && proxy->unwanted_size < LARGEST_READ_FOR_END &&
            !http_has_passed(exchange, left_at_us + proxy->route.timeouts.upstream_us));
}

/* Resets the exchange and returns true if nobody needs the rest of the response. */
static bool give_up_if_unwanted(struct proxy *proxy, bool has_progressed) {
    if (!client_has_left(proxy, has_progressed))
        return false;
    proxy->client_left_at_us = MIN(proxy->client_left_at_us, http_now(proxy->exchange));
    if (awaits_rest(proxy))
        return false;
    http_reset(proxy->exchange, RESET_NOW);
    return true;
}

static enum proxy_event end_response(struct proxy *proxy) {
    forward_response_end(proxy->exchange, proxy->call.response);
    return PROXY_DONE;
}

/* Returns true on progress. */
static bool send_held(struct proxy *proxy) {
    struct span piece = span_first(buffer_span(&proxy->held), http_window(proxy->exchange));
    if (piece.size > 0)
        http_send_data(proxy->exchange, piece);
    buffer_consume(&proxy->held, piece.size);
    return piece.size > 0;
}

enum proxy_event proxy_drain(struct proxy *proxy) {
    bool has_progressed = send_held(proxy);
    if (buffer_size(&proxy->held) == 0)
        return end_response(proxy);
    return has_progressed ? PROXY_PROGRESS : PROXY_WAITING;
}

static void send_to_client(void *context, struct span piece) {
    struct proxy *proxy = context;
    proxy->unwanted_size += proxy->client_left_at_us == NO_DEADLINE ? 0 : piece.size;
    if (buffer_size(&proxy->held) > 0 || (proxy->may_hold && http_window(proxy->exchange) == 0))
        buffer_add(&proxy->held, piece);
    else
        http_send_data(proxy->exchange, piece);
}

struct filtered_sink {
    struct proxy *proxy;
    struct body_sink out;
};

static void add_filtered(void *context, struct span piece) {
    const struct filtered_sink *sink = context;
    if (piece.size > 0)
        sink->proxy->filter.add(sink->proxy, piece, sink->out);
}

static enum call_result read_response_body(struct proxy *proxy, struct body_sink out) {
    if (!proxy->filter.add)
        return call_read_body(&proxy->call, out);
    enum call_result result = call_read_body(
        &proxy->call, (struct body_sink){add_filtered, &(struct filtered_sink){proxy, out}});
    if (result == CALL_DONE)
        proxy->filter.end(proxy, out);
    return result;
}

static enum proxy_event end_upstream(struct proxy *proxy) {
    call_end(&proxy->call);
    proxy->state = PROXY_DRAINING;
    return buffer_size(&proxy->held) > 0 ? PROXY_PROGRESS : end_response(proxy);
}

/* An upstream that can only be told so by a reset is not at fault when its response then ends. */
static enum proxy_event end_broken_response(struct proxy *proxy) {
    if (!proxy->exchange->request->error_status)
        return proxy_fail(proxy, 502, proxy->call.error);
    http_reset(proxy->exchange, RESET_AFTER_SENDING);
    return PROXY_DONE;
}

enum proxy_event proxy_relay(struct proxy *proxy) {
    bool has_progressed = proxy_upload(proxy);
    if (proxy->exchange->request->error_status && !proxy->wants_trailers)
        call_cut_request(&proxy->call);
    has_progressed |= buffer_size(&proxy->held) > 0 && send_held(proxy);
    if (has_room_for_response(proxy)) {
        enum call_result result =
            read_response_body(proxy, (struct body_sink){send_to_client, proxy});
        if (result == CALL_DONE)
            return end_upstream(proxy);
        if (result == CALL_FAILED)
            return end_broken_response(proxy);
        has_progressed |= result == CALL_PROGRESS;
    }
    if (give_up_if_unwanted(proxy, has_progressed))
        return PROXY_DONE;
    if (has_progressed)
        return PROXY_PROGRESS;
    return proxy_has_been_quiet(proxy, proxy->route.timeouts.upstream_us)
               ? proxy_fail(proxy, 504, "it fell silent in the middle of a response")
               : PROXY_WAITING;
}

/* Nobody can hurry the upstream here, so its silence is not logged as its failure. */
static enum proxy_event wait_unrelayed(struct proxy *proxy, bool has_progressed) {
    if (has_progressed)
        return PROXY_PROGRESS;
    return http_has_passed(proxy->exchange,
                           proxy->quiet_since_us + proxy->route.timeouts.upstream_us)
               ? PROXY_DONE
               : PROXY_WAITING;
}

enum proxy_event proxy_await_unrelayed_head(struct proxy *proxy) {
    bool has_progressed = proxy_upload(proxy);
    /* This frees a server that waits for the body. But some then close without the head. */
    if (!proxy->wants_head && !upstream_uses_http2(proxy))
        call_cut_request(&proxy->call);
    enum call_result result = call_read_head(&proxy->call);
    if (result == CALL_FAILED)
        return PROXY_DONE;
    if (result != CALL_DONE || proxy->call.response->head.status < 200)
        return wait_unrelayed(proxy, has_progressed || result != CALL_WAITING);
    proxy->client_left_at_us = http_now(proxy->exchange);
    proxy->state = PROXY_DISCARDING;
    return PROXY_UNRELAYED_RESPONSE;
}

static void count_unwanted(void *proxy, struct span piece) {
    ((struct proxy *)proxy)->unwanted_size += piece.size;
}

enum proxy_event proxy_discard(struct proxy *proxy) {
    enum call_result result = read_response_body(proxy, (struct body_sink){count_unwanted, proxy});
    return result == CALL_DONE || result == CALL_FAILED || !awaits_rest(proxy)
               ? PROXY_DONE
               : wait_unrelayed(proxy, result == CALL_PROGRESS);
}

static enum proxy_event end_tunnel(struct proxy *proxy) {
    http_end_response(proxy->exchange);
    return PROXY_DONE;
}

enum proxy_event proxy_tunnel(struct proxy *proxy) {
    struct http_exchange *exchange = proxy->exchange;
    struct call *call = &proxy->call;
    enum step from_client =
        call_is_full(call)
            ? STEP_WAITING
            : http_read_body(exchange, (struct body_sink){proxy_send_to_upstream, proxy});
    bool has_progressed = call_flush(call) || from_client == STEP_PROGRESS;
    if (from_client == STEP_DONE)
        call_cut_request(call);
    enum call_result result = http_window(exchange) > 0
                                  ? call_read_body(call, (struct body_sink){send_to_client, proxy})
                                  : CALL_WAITING;
    if (result == CALL_DONE)
        return end_tunnel(proxy);
    has_progressed |= result == CALL_PROGRESS;
    if (give_up_if_unwanted(proxy, has_progressed))
        return PROXY_DONE;
    if (has_progressed)
        return PROXY_PROGRESS;
    return proxy_has_been_quiet(proxy, proxy->route.timeouts.tunnel_us) ? end_tunnel(proxy)
                                                                        : PROXY_WAITING;
}
