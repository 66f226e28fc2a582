#include "http/proxy/forward.h"

#define FORWARDED_FOR SPAN("X-Forwarded-For")
#define FORWARDED_PROTO SPAN("X-Forwarded-Proto")
#define FORWARDED_HOST SPAN("X-Forwarded-Host")
#define ACCEPT_ENCODING SPAN("Accept-Encoding")
/* Connection is searched once for each trailer, so a huge one would cost too much. */
#define MAX_CONNECTION_BYTES 1024

/* This includes spellings such as X_Forwarded_For, which some applications treat as the same. */
static bool is_forwarding_header(struct span name) {
    return header_names_alike(name, FORWARDED_FOR) || header_names_alike(name, FORWARDED_PROTO) ||
           header_names_alike(name, FORWARDED_HOST) || span_equal_nocase(name, SPAN("Forwarded"));
}

static void add_to_list(struct buffer *list, struct span item) {
    if (buffer_size(list) > 0 && item.size > 0)
        buffer_add(list, SPAN(", "));
    buffer_add(list, item);
}

static void add_forwarded_for(struct call *call, const struct http_exchange *exchange,
                              bool trusted) {
    const struct headers headers = exchange->request->head.headers;
    struct buffer list = {0};
    loop_lend_buffer(call->upstream->loop, &list);
    for (size_t i = 0; trusted && i < headers.count; i++)
        if (span_equal_nocase(headers.items[i].name, FORWARDED_FOR))
            add_to_list(&list, headers.items[i].value);
    /* A Unix socket has no address. */
    if (!http_peer(exchange)->is_local)
        add_to_list(&list, peer_text(http_peer(exchange)));
    if (buffer_size(&list) > 0)
        call_add_header(call, FORWARDED_FOR, buffer_span(&list));
    loop_take_back_buffer(call->upstream->loop, &list);
}

/* Sends a trusted proxy's value for the header if there is one, and otherwise `own`. */
static void add_forwarded(struct call *call, struct headers headers, bool trusted, struct span name,
                          struct span own) {
    const struct header *given = trusted ? headers_find(headers, name) : NULL;
    if (given || own.size > 0)
        call_add_header(call, name, given ? given->value : own);
}

static bool is_forwarded(const struct http_exchange *exchange, size_t index, bool trusted) {
    const struct http_head *head = &exchange->request->head;
    struct span name = head->headers.items[index].name;
    switch ((enum header_kind)head->header_kinds[index]) {
    case HEADER_OTHER:
        return !is_forwarding_header(name) ||
               (trusted && span_equal_nocase(name, SPAN("Forwarded")));
    case HEADER_EXPECT:
        return !exchange->has_asked_for_body && head->version != HTTP_1_0;
    default:
        return head->header_kinds[index] == HEADER_DATE;
    }
}

struct headers forwarded_headers(const struct http_head *head, struct buffer *storage) {
    if (!head->has_unforwarded_headers)
        return head->headers;
    buffer_clear(storage);
    struct header *kept = (void *)buffer_reserve(storage, head->headers.count * sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; i < head->headers.count; i++) {
        const struct header *header = &head->headers.items[i];
        bool is_dropped = head->header_kinds[i] == HEADER_HOP_BY_HOP ||
                          (head->header_kinds[i] == HEADER_UPGRADE && !head->upgrades_to_websocket);
        /* Connection cannot remove the headers that forward_request_head() writes anew. */
        if (!is_dropped || is_forwarding_header(header->name))
            kept[count++] = *header;
    }
    return (struct headers){kept, count};
}

static bool is_set(const struct forward_options *options, struct span name) {
    for (size_t i = 0; i < options->set_headers.count; i++)
        if (header_names_alike(name, options->set_headers.items[i].name))
            return true;
    return options->needs_plain_body && header_names_alike(name, ACCEPT_ENCODING);
}

static struct span choose_host(const struct http_head *head, const struct upstream *upstream,
                               const struct forward_options *options) {
    const struct header *set = headers_find(options->set_headers, SPAN("Host"));
    if (set && set->value.size > 0)
        return set->value;
    /* An upstream with TLS is usually someone else's service, which knows only its own name. */
    return set || upstream->destination.tls || head->host.size == 0 ? upstream->authority
                                                                    : head->host;
}

static void add_own_headers(struct call *call, const struct http_exchange *exchange,
                            const struct forward_options *options) {
    static const struct span VIA[] = {[HTTP_1_0] = SPAN_INIT("1.0 lifeguard"),
                                      [HTTP_1_1] = SPAN_INIT("1.1 lifeguard"),
                                      [HTTP_2] = SPAN_INIT("2 lifeguard")};
    const struct http_head *head = &exchange->request->head;
    bool trusted = options->peer_is_trusted;
    if (!is_set(options, FORWARDED_FOR))
        add_forwarded_for(call, exchange, trusted);
    if (!is_set(options, FORWARDED_PROTO))
        add_forwarded(call, head->headers, trusted, FORWARDED_PROTO,
                      http_peer(exchange)->is_secure ? SPAN("https") : SPAN("http"));
    if (!is_set(options, FORWARDED_HOST))
        add_forwarded(call, head->headers, trusted, FORWARDED_HOST, head->host);
    if (!is_set(options, SPAN("Via")))
        call_add_header(call, SPAN("Via"), VIA[head->version]);
    if (options->needs_plain_body)
        call_add_header(call, ACCEPT_ENCODING, SPAN("identity"));
    for (size_t i = 0; i < options->set_headers.count; i++) {
        const struct header *set = &options->set_headers.items[i];
        if (set->value.size > 0 && !span_equal_nocase(set->name, SPAN("Host")) &&
            !(options->needs_plain_body && span_equal_nocase(set->name, ACCEPT_ENCODING)))
            call_add_header(call, set->name, set->value);
    }
}

struct head_size forwarded_head_size(const struct http_head *head) {
    struct head_size size = {head->target.size, head->target.size, head->headers.count};
    for (size_t i = 0; i < head->headers.count; i++) {
        size_t field = head->headers.items[i].name.size + head->headers.items[i].value.size;
        size.all += field;
        size.largest_field = MAX(size.largest_field, field);
    }
    return size;
}

static bool list_has(struct span list, struct span item) {
    while (list.size > 0)
        if (span_equal_nocase(span_trim(span_cut(&list, ',')), item))
            return true;
    return false;
}

static bool accepts_trailers(struct headers headers) {
    const struct header *te = headers_find(headers, SPAN("TE"));
    return te && list_has(te->value, SPAN("trailers"));
}

/*
 * A trailer that Connection names is only for the next hop, as a header would be (RFC 9110, 7.6.1).
 * If Connection is too long to search, any trailer may be named.
 */
static bool may_be_hop_by_hop(const struct http_head *head, struct span name) {
    size_t bytes_left = MAX_CONNECTION_BYTES;
    for (size_t i = 0; i < head->headers.count; i++) {
        if (head->header_kinds[i] != HEADER_CONNECTION)
            continue;
        struct span options = head->headers.items[i].value;
        if (options.size > bytes_left || list_has(options, name))
            return true;
        bytes_left -= options.size;
    }
    return false;
}

void forward_request_head(struct call *call, const struct http_exchange *exchange,
                          const struct forward_options *options) {
    const struct http_head *head = &exchange->request->head;
    call_begin_head(call, head->method, head->target, choose_host(head, call->upstream, options));
    for (size_t i = 0; i < head->headers.count; i++)
        if (is_forwarded(exchange, i, options->peer_is_trusted) &&
            !is_set(options, head->headers.items[i].name))
            call_add_header(call, head->headers.items[i].name, head->headers.items[i].value);
    add_own_headers(call, exchange, options);
    struct request_ending ending = {head->has_length ? (int64_t)head->length : HTTP_NO_BODY,
                                    head->upgrades_to_websocket, options->needs_trailers};
    if (head->has_unsized_body)
        ending.length = HTTP_UNSIZED_BODY;
    /* A gRPC server refuses a call without it. */
    if (call->upstream->destination.uses_http2)
        ending.wants_trailers |= accepts_trailers(head->headers);
    call_end_head(call, ending);
}

/* Some servers merge trailers into the headers, after the rules have judged those. */
static bool could_mislead(const struct forward_options *options, struct span name) {
    for (struct span rest = options->judged_names; rest.size > 0;)
        if (header_names_alike(span_cut(&rest, ','), name))
            return true;
    return header_kind_of(name) != HEADER_OTHER || is_forwarding_header(name) ||
           is_set(options, name);
}

void forward_request_end(struct call *call, const struct http_exchange *exchange,
                         const struct forward_options *options) {
    struct span rest = exchange->request->trailers;
    for (size_t count = 0; rest.size > 0 && count < HTTP_MAX_HEADERS; count++) {
        struct header trailer = http_cut_trailer(&rest);
        if (!could_mislead(options, trailer.name) &&
            !may_be_hop_by_hop(&exchange->request->head, trailer.name))
            call_add_trailer(call, trailer.name, trailer.value);
    }
    call_end_request(call);
}

static bool is_among(struct span name, struct header_names names) {
    for (size_t i = 0; i < names.count; i++)
        if (span_equal_nocase(name, names.items[i]))
            return true;
    return false;
}

void forward_response_head(struct http_exchange *exchange, const struct http_head *response,
                           struct header_names omitted) {
    bool needs_date = response->status >= 200;
    exchange->has_secret_header = response->has_secret_header;
    http_begin_head(exchange, response->status, response->reason);
    for (size_t i = 0; i < response->headers.count; i++) {
        const struct header *header = &response->headers.items[i];
        needs_date &= response->header_kinds[i] != HEADER_DATE;
        if (response->header_kinds[i] < HEADER_CONTENT_LENGTH && !is_among(header->name, omitted))
            http_add_header(exchange, header->name, header->value);
        /* A 426 must name the protocol to upgrade to (RFC 9110, 15.5.22). */
        if (response->header_kinds[i] == HEADER_UPGRADE && response->status == 426) {
            http_add_header(exchange, header->name, header->value);
            http_add_header(exchange, SPAN("Connection"), SPAN("upgrade"));
        }
    }
    if (needs_date)
        http_add_header(exchange, SPAN("Date"), http_date());
}

void forward_response_end(struct http_exchange *exchange, const struct http_message *response) {
    for (struct span rest = response->trailers; rest.size > 0;) {
        struct header trailer = http_cut_trailer(&rest);
        if (!may_be_hop_by_hop(&response->head, trailer.name))
            http_add_trailer(exchange, trailer.name, trailer.value);
    }
    http_end_response(exchange);
}
