/*
 * The heads that the proxy forwards. Each is written from its parsed form and never copied, so the
 * next hop always finds the end of the message where Lifeguard found it.
 */
#pragma once

#include "http/exchange.h"
#include "http/upstream/call.h"

struct forward_options {
    bool peer_is_trusted; /* only then are its X-Forwarded-* and Forwarded headers kept */
    bool needs_trailers;
    bool needs_plain_body; /* Lifeguard will read the response, so it must not be compressed */
    /* These replace all others of their names, in any spelling. Empty ones are left out. */
    struct headers set_headers;
    /* The headers that the policy reads, with commas between. No trailer may pose as one. */
    struct span judged_names;
};

void forward_request_head(struct call *call, const struct http_exchange *exchange,
                          const struct forward_options *options);

/* Without the few small headers that Lifeguard adds. */
struct head_size forwarded_head_size(const struct http_head *head);

/* Sends the trailers of a complete request, and ends it. */
void forward_request_end(struct call *call, const struct http_exchange *exchange,
                         const struct forward_options *options);

/*
 * The request's headers without those that will not reach the upstream. If any must be left out,
 * the result lies in `storage`.
 */
struct headers forwarded_headers(const struct http_head *head, struct buffer *storage);

struct header_names {
    const struct span *items;
    size_t count;
};

/* Sends the status and the end-to-end headers that are not `omitted`. It does not end the head. */
void forward_response_head(struct http_exchange *exchange, const struct http_head *response,
                           struct header_names omitted);

/* Sends the trailers of a complete response, and ends it. */
void forward_response_end(struct http_exchange *exchange, const struct http_message *response);
