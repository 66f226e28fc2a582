#include "doors/api/api.h"

#include "doors/api/request.h"
#include "doors/common/json_body.h"

static const struct {
    struct span path;
    enum operation operation;
} OPERATIONS[] = {
    {SPAN_INIT("/v1/check"), OPERATION_TAKE},      {SPAN_INIT("/v1/peek"), OPERATION_PEEK},
    {SPAN_INIT("/v1/charge"), OPERATION_CHARGE},   {SPAN_INIT("/v1/refund"), OPERATION_REFUND},
    {SPAN_INIT("/v1/release"), OPERATION_RELEASE}, {SPAN_INIT("/v1/renew"), OPERATION_RENEW},
    {SPAN_INIT("/v1/reset"), OPERATION_CLEAR},
};

enum step api_refuse(struct api_request *api, struct request_error error) {
    return answer_error(&api->web, error, WITHOUT_LIMITS);
}

enum step api_decide(struct api_request *api, api_step *then) {
    api->next = then;
    return web_decide(&api->web) ? then(api) : STEP_WAITING;
}

static struct span path_of(const struct api_request *api) {
    return span_before(web_head(&api->web)->target, '?');
}

static enum step read_body(struct api_request *api) {
    struct web_request *web = &api->web;
    enum step step = web_read_body(web, http_peer(&web->exchange)->address, BODY_IS_REQUIRED);
    if (step != STEP_DONE)
        return step;
    bool is_envoy = span_equal(path_of(api), SPAN("/json"));
    struct plain_check plain;
    if (!is_envoy && web->body.state == BODY_COMPLETE &&
        plain_check_read(buffer_span(&web->body.bytes), &plain))
        return serve_plain_check(api, &plain);
    json_auto_t *root = parse_json_body(web);
    if (!root)
        return STEP_DONE;
    return is_envoy ? serve_envoy_json(api, root) : serve_checks(api, root);
}

static bool find_operation(struct api_request *api, struct span path) {
    for (size_t i = 0; i < G_N_ELEMENTS(OPERATIONS); i++) {
        if (span_equal(path, OPERATIONS[i].path)) {
            api->operation = OPERATIONS[i].operation;
            return true;
        }
    }
    return false;
}

static enum step route(struct api_request *api) {
    struct web_request *web = &api->web;
    const struct policy *policy = api_policy(api);
    struct span path = path_of(api);
    if (span_equal(path, SPAN(AUTH_PATH)) ||
        span_equal(span_first(path, sizeof AUTH_PATH), SPAN(AUTH_PATH "/")))
        return serve_forward_auth(api);
    if (policy->envoy && span_equal(path, SPAN("/healthcheck"))) {
        http_begin_answer(&web->exchange, 200);
        http_end_answer(&web->exchange, SPAN("text/plain"), SPAN("OK"));
        return STEP_DONE;
    }
    if (!web_has_token(web, policy->settings.listeners[DOOR_API]))
        return answer_needs_token(web);
    if (!find_operation(api, path) && !(policy->envoy && span_equal(path, SPAN("/json"))))
        return api_refuse(api,
                          (struct request_error){404, "not_found",
                                                 "There is no such route; try POST /v1/check."});
    if (!span_equal(web_head(web)->method, SPAN("POST")))
        return answer_wrong_method(web, SPAN("POST"));
    api->next = read_body;
    return read_body(api);
}

static void begin(struct web_request *web) {
    ((struct api_request *)web)->next = route;
}

static enum step step(struct web_request *web) {
    struct api_request *api = (struct api_request *)web;
    return api->next(api);
}

static struct door *open_api(struct worker_context *context) {
    static const struct web_service SERVICE = {
        .request_size = sizeof(struct api_request), .begin = begin, .step = step};
    return web_door_open(context, sizeof(struct web_door), &SERVICE);
}

const struct door_type API_DOOR = {open_api, NULL, http1_turn_away, web_door_close, false};
