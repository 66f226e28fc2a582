/* What an operator does: look at a client, reset, ban, pause and reload. Each change is logged. */
#include "base/log.h"
#include "doors/admin/visit.h"
#include "engine/question.h"
#include "policy/disclosure.h"

static const char *actor(struct admin_visit *visit) {
    return visit->exchange.peer->is_local ? "the Unix socket"
                                          : http_peer_text(visit->exchange.peer).data;
}

/* Returns false after answering. An absent duration leaves `duration_us` alone. */
static bool read_options(struct admin_visit *visit, const char *const *known,
                         int64_t *duration_us) {
    const char *unknown = json_unknown_member(visit->request, known);
    const json_t *duration = json_given(visit->request, "for");
    g_autofree char *text =
        json_is_string(duration) ? plain_spelling(json_string_value(duration)) : NULL;
    if (unknown)
        web_refuse(&visit->exchange, 400, "bad_request", "There is no field '%.64s' here.",
                   unknown);
    else if (duration && (!text || !parse_duration(span_of(text), true, duration_us) ||
                          *duration_us == 0 || *duration_us > LG_MAX_PERIOD))
        web_refuse(&visit->exchange, 400, "bad_request",
                   "'for' is a duration such as 15m or 1h, of up to 366 days.");
    else
        return true;
    return false;
}

static const struct rule *rule_named(const struct policy *policy, struct span name) {
    for (guint i = 0; i < policy->all_rules->len; i++)
        if (span_equal(span_of(((const struct rule *)policy->all_rules->pdata[i])->name), name))
            return policy->all_rules->pdata[i];
    return NULL;
}

static bool is_foreign(const struct policy *policy, const struct rule *rule) {
    return policy_rule(policy, span_of(rule->name)) != rule;
}

/* A listed client is known by its label, and so even if that hides its key. */
static bool add_listed_client(struct admin_visit *visit, const struct rule *rule,
                              struct span label) {
    const struct policy *policy = visit->edition->policy;
    g_autoptr(GPtrArray) clients = top_clients(monitor_of(visit)->top, g_get_monotonic_time());
    for (guint i = 0; i < clients->len; i++) {
        const struct top_client *client = clients->pdata[i];
        if (client->rule != rule->record->serial ||
            memcmp(&client->scope, &rule->scope, sizeof rule->scope) != 0)
            continue;
        struct span bytes = {client->bytes, client->size};
        g_autofree char *own_label = client_label(policy, &rule->key, bytes);
        if (!span_equal(span_of(own_label), label))
            continue;
        buffer_add(&visit->decision.clients, bytes);
        struct check *check =
            decision_add_check(&visit->decision, rule, rule->allowance, rule->zone, 0);
        if (rule->has_replacements || is_foreign(policy, rule)) {
            check->rate.count = client->rate.count;
            check->rate.capacity = client->rate.capacity;
            check->rate.period_us = client->rate.period_us;
        }
        return true;
    }
    return false;
}

static struct rejection add_client(struct admin_visit *visit, const struct rule *rule) {
    const json_t *key = json_given(visit->request, "key");
    struct key_texts texts;
    if (!json_read_key(key, &texts))
        return (struct rejection){400, "bad_request",
                                  "'key' must be a string, or a list of strings."};
    /* A customer's name brings their present plan. */
    bool is_by_name = rule->key.source_count == 1 && key_has(&rule->key, SOURCE_CUSTOMER) &&
                      texts.count == 1 &&
                      customers_find_by_name(&visit->edition->policy->customers, texts.items->data);
    if (texts.count == 1 && !is_by_name && add_listed_client(visit, rule, texts.items[0]))
        return (struct rejection){0};
    if (is_foreign(visit->edition->policy, rule) ||
        (texts.count == 1 && memmem(texts.items->data, texts.items->size, "****#", 5)))
        return (struct rejection){404, "unknown_client",
                                  "This node does not list that client. A masked key, or one of "
                                  "Envoy's or CL.THROTTLE's, "
                                  "is known only while it is among the top clients or the bans."};
    struct rejection rejection =
        decision_ask(&visit->decision, &(struct question){.operation = OPERATION_PEEK,
                                                          .rule = rule,
                                                          .key = texts.items,
                                                          .key_size = texts.count,
                                                          .cost = RULES_OWN_COST});
    if (!rejection.status && visit->decision.call.count == 0)
        return (struct rejection){409, "unlimited",
                                  "The rule is unlimited for this client, and so does not apply."};
    return rejection;
}

static enum step answer_client(struct admin_visit *visit) {
    const struct decision *decision = &visit->decision;
    const struct check *check = decision->call.checks;
    const struct verdict *verdict = &check->verdict;
    const struct rule *rule = decision->reasons->rule;
    if (verdict->unknown)
        return web_refuse(&visit->exchange, STORE_DOWN.status, STORE_DOWN.code, "%s",
                          STORE_DOWN.message);
    g_autofree char *label =
        client_label(decision->policy, &rule->key, decision_client(decision, 0));
    if (check->operation != OPERATION_PEEK)
        log_line("admin: %s '%s' under rule '%s'%s%s, from %s%s",
                 visit->route->path.data + strlen("/v1/"), label, rule->name,
                 check->ban_us ? " for " : "",
                 check->ban_us ? duration_phrase(check->ban_us).text : "", actor(visit),
                 verdict->is_local ? "; on this node only, as Redis is down" : "");
    int64_t retry_us = MAX(verdict->retry_after_us, verdict->banned_us);
    return admin_answer(
        visit, 200,
        json_pack("{s:s,s:s,s:b,s:b,s:I,s:I,s:o,s:I,s:I,s:b}", "rule", rule->name, "key", label,
                  "allowed", retry_us == 0, "shadow", decision->reasons->is_shadow, "limit",
                  (json_int_t)check->rate.capacity, "remaining", (json_int_t)verdict->remaining,
                  "retry_after_ms",
                  retry_us == LG_NEVER ? json_null() : json_integer(whole_milliseconds(retry_us)),
                  "reset_after_ms", (json_int_t)whole_milliseconds(verdict->reset_after_us),
                  "banned_ms", (json_int_t)whole_milliseconds(verdict->banned_us), "this_node_only",
                  verdict->is_local));
}

static void on_store_answer(struct decision *decision) {
    admin_resume(CONTAINER_OF(decision, struct admin_visit, decision), answer_client);
}

enum step serve_client(struct admin_visit *visit) {
    struct http_exchange *exchange = &visit->exchange;
    struct engine *engine = station_of(exchange)->engine;
    bool bans = visit->route->operation == OPERATION_BAN;
    int64_t ban_us = 0;
    if (!read_options(visit, bans ? WORDS("rule", "key", "for") : WORDS("rule", "key"), &ban_us))
        return STEP_DONE;
    const json_t *name = json_given(visit->request, "rule");
    if (!json_is_string(name) || (bans && !ban_us))
        return web_refuse(exchange, 400, "bad_request", "Give 'rule' and 'key'%s.",
                          bans ? ", and 'for'" : "");
    const struct rule *rule = rule_named(visit->edition->policy, json_span(name));
    if (!rule)
        return web_refuse(exchange, 404, "unknown_rule", "The policy has no rule named '%.64s'.",
                          json_string_value(name));
    if (bans && key_has(&rule->key, SOURCE_GLOBAL))
        return web_refuse(exchange, 400, "bad_request",
                          "A ban on a global key would shut everyone out.");
    decision_begin(&visit->decision, engine, visit->edition->policy);
    visit->decision.is_quiet = true;
    struct rejection rejection = add_client(visit, rule);
    if (rejection.status)
        return web_refuse(exchange, rejection.status, rejection.code, "%s", rejection.message);
    struct check *check = visit->decision.call.checks;
    check->operation = visit->route->operation;
    check->cost = MAX(check->cost, 1);
    check->ban_us = ban_us;
    return engine_decide(engine, &visit->decision, on_store_answer) ? answer_client(visit)
                                                                    : admin_wait(visit);
}

static enum step answer_pause(struct admin_visit *visit) {
    return admin_answer(
        visit, 200,
        json_pack("{s:I,s:b}", "paused_ms",
                  (json_int_t)whole_milliseconds(pause_left(&monitor_of(visit)->pause)),
                  "this_node_only", visit->sync.has_failed));
}

static void on_pause_shared(struct pause_sync *sync) {
    admin_resume(CONTAINER_OF(sync, struct admin_visit, sync), answer_pause);
}

enum step serve_pause(struct admin_visit *visit) {
    bool pauses = visit->route->operation == OPERATION_BAN;
    int64_t duration_us = pauses ? PAUSE_UNTIL_RESUMED : 0;
    if (!read_options(visit, WORDS("for") + !pauses, &duration_us))
        return STEP_DONE;
    pause_set(&monitor_of(visit)->pause, duration_us);
    if (pauses)
        log_line("admin: paused for up to %s, from %s: nobody is refused",
                 duration_phrase(duration_us).text, actor(visit));
    else
        log_line("admin: resumed, from %s: limits are enforced", actor(visit));
    visit->sync = (struct pause_sync){.done = on_pause_shared};
    bool is_over = !admin_store_report(visit).is_shared ||
                   pause_sync(&visit->sync, station_of(&visit->exchange)->engine);
    return is_over ? answer_pause(visit) : admin_wait(visit);
}

/* The main thread has it for a while, so it may outlive its visit. */
struct awaited_reload {
    struct reload_request request;
    struct admin_visit *visit;
};

static json_t *lines_json(const GPtrArray *lines) {
    json_t *list = json_array();
    for (guint i = 0; i < lines->len; i++) {
        g_autofree char *line = printable(span_of(lines->pdata[i]));
        json_array_append_new(list, json_string(line));
    }
    return list;
}

static enum step answer_reload(struct admin_visit *visit) {
    const struct reload_request *request = &visit->reload->request;
    json_t *body =
        json_pack("{s:b,s:o,s:o}", "reloaded", !request->has_failed, "changes",
                  lines_json(request->changes), "messages", lines_json(request->messages));
    if (request->has_failed)
        json_object_update_new(body,
                               json_pack("{s:s,s:s}", "error", "reload_failed", "message",
                                         "Nothing was reloaded; the old policy goes on running."));
    return admin_answer(visit, request->has_failed ? 409 : 200, body);
}

static void on_reloaded(void *argument) {
    g_autofree struct awaited_reload *reload = argument;
    if (reload->visit)
        admin_resume(reload->visit, answer_reload);
    g_ptr_array_unref(reload->request.changes);
    g_ptr_array_unref(reload->request.messages);
}

enum step serve_reload(struct admin_visit *visit) {
    struct station *station = station_of(&visit->exchange);
    log_line("admin: reload, from %s", actor(visit));
    visit->reload = g_new(struct awaited_reload, 1);
    *visit->reload = (struct awaited_reload){{.loop = station->loop,
                                              .done = on_reloaded,
                                              .changes = g_ptr_array_new_with_free_func(g_free),
                                              .messages = g_ptr_array_new_with_free_func(g_free)},
                                             visit};
    station->host->reload(station->host, &visit->reload->request);
    return admin_wait(visit);
}

void admin_forget_reload(struct admin_visit *visit) {
    if (visit->reload)
        visit->reload->visit = NULL;
    visit->reload = NULL;
}
