/* What a door does with an exchange: read the request's body, and write the response. */
#pragma once

#include "http/server.h"
#include "http/write.h"

static inline int64_t http_now(const struct http_exchange *exchange) {
    return loop_now(exchange->server->loop);
}

/* Returns true once the deadline has passed, and otherwise asks for a step at that time. */
static inline bool http_has_passed(struct http_exchange *exchange, int64_t deadline_us) {
    exchange->wake_us = MIN(exchange->wake_us, deadline_us);
    return http_now(exchange) >= deadline_us;
}

struct span http_peer_text(struct http_peer *peer);

/* Tells a client who waits for it to send the body. */
void http_continue(struct http_exchange *exchange);

/*
 * Moves what has arrived of the body, as http_parse_body() does. STEP_DONE means that the request
 * is complete or, if its `error_status` is set, broken, cut short or too slow.
 */
enum step http_read_body(struct http_exchange *exchange, struct buffer *out, bool chunked);

/* Starts a response of our own, and returns the buffer to add fields to. */
struct buffer *http_begin_answer(struct http_exchange *exchange, int status);
/* The pieces of `body` are sent one after another. */
void http_end_answer(struct http_exchange *exchange, struct span type, const struct span *body,
                     size_t pieces);
/* Ends an answer with {"error":CODE,"message":MESSAGE}. Neither may need escaping. */
void http_end_error(struct http_exchange *exchange, const char *code, const char *message);

/* Answers a request whose `error_status` is set. */
void http_refuse_broken_request(struct http_exchange *exchange);

/* Ends any final response's head, saying whether the connection stays. */
void http_end_head(struct http_exchange *exchange);

#define JSON_TYPE SPAN("application/json")
