/* One request to the decision service, and the routes that serve it. */
#pragma once

#include <jansson.h>

#include "doors/answer.h"
#include "doors/api/plain_check.h"
#include "doors/web.h"
#include "engine/envoy.h"

struct call;

/* A call's next step. It sets `call->next` to go on with another. */
typedef enum step call_step(struct call *call);

struct call {
    struct http_exchange exchange;
    struct edition *edition;
    call_step *next;
    call_step *after_store;
    struct whole_body body;
    struct hold hold;
    struct request request;  /* that forward auth was asked about */
    struct envoy_call envoy; /* its decision serves every route */

    /* For the JSON API. */
    enum operation operation;
    bool is_list;
    size_t questions;
    uint64_t unlimited; /* a bit for each question that has no check */
};

static inline struct decision *call_decision(struct call *call) {
    return &call->envoy.decision;
}

static inline struct engine *call_engine(const struct call *call) {
    return station_of(&call->exchange)->engine;
}

/* Has the store answer the decision, and goes on with `then`. */
enum step call_decide(struct call *call, call_step *then);

/* Answers, and returns STEP_DONE. */
enum step call_refuse(struct call *call, struct rejection error);

/* The routes. */
enum step serve_checks(struct call *call, json_t *root);
enum step serve_plain_check(struct call *call, const struct plain_check *plain);
enum step serve_envoy_json(struct call *call, json_t *root);
call_step serve_forward_auth;

#define AUTH_PATH "/v1/auth"
