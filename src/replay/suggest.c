#include "replay/suggest.h"

#include "replay/advice.h"
#include "replay/report_json.h"

#define COMMENT_WIDTH 96
#define MAX_LISTED_CLIENTS 5

/* Appends a YAML comment, wrapped at COMMENT_WIDTH. The text must have no line breaks. */
static void G_GNUC_PRINTF(3, 4)
    add_comment(GString *out, const char *indent, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (struct span rest = span_of(text); rest.size > 0;) {
        const char *space =
            rest.size > COMMENT_WIDTH ? memrchr(rest.data, ' ', COMMENT_WIDTH) : NULL;
        struct span line = span_first(rest, space ? (size_t)(space - rest.data) : rest.size);
        g_string_append_printf(out, "%s# %.*s\n", indent, SPAN_ARGS(line));
        rest = span_after(rest, line.size + (space != NULL));
    }
}

static void add_sentences(GString *out, const char *indent, const char *before,
                          const json_t *sentences) {
    for (size_t i = 0; i < json_array_size(sentences); i++)
        add_comment(out, indent, "%s%s", before, json_string_value(json_array_get(sentences, i)));
}

static void add_outcome(GString *out, const json_t *outcome, const char *whom) {
    const json_t *clients = json_object_get(outcome, "most_refused");
    uint64_t refused = count_of(outcome, "refused");
    uint64_t requests = count_of(outcome, "requests");
    if (refused == 0)
        add_comment(out, "  ", "It would have refused nobody.");
    else
        add_comment(out, "  ", "It would have refused %s of %s requests (%s), from %s of %s %s:",
                    COUNT_TEXT(outcome, "refused"), number_phrase(requests).text,
                    share_phrase(refused, requests).text, COUNT_TEXT(outcome, "refused_clients"),
                    COUNT_TEXT(outcome, "clients"), whom);
    for (size_t i = 0; i < MIN(json_array_size(clients), MAX_LISTED_CLIENTS); i++)
        g_string_append_printf(out, "  # %9s  %s\n",
                               COUNT_TEXT(json_array_get(clients, i), "refused"),
                               text_of(json_array_get(clients, i), "key"));
}

static void add_rule(GString *out, const json_t *rule, const json_t *outcome) {
    if (outcome) {
        add_sentences(out, "  ", "", json_object_get(rule, "evidence"));
        add_outcome(out, outcome, text_of(rule, "key") ? "networks" : "clients");
    }
    g_string_append_printf(out, "  - name: %s\n", text_of(rule, "name"));
    if (text_of(rule, "path"))
        g_string_append_printf(out, "    match:\n      method: %s\n      path: \"%s\"\n",
                               text_of(rule, "method"), text_of(rule, "path"));
    if (text_of(rule, "key"))
        g_string_append_printf(out, "    key: %s\n", text_of(rule, "key"));
    g_string_append_printf(out, "    limit: %s/minute\n", COUNT_TEXT(rule, "per_minute"));
    if (count_of(rule, "burst"))
        g_string_append_printf(out, "    burst: %s\n", COUNT_TEXT(rule, "burst"));
}

/*
 * Returns the policy as YAML, with comments from the replay's `report`. `rules` and `report` may be
 * NULL.
 */
static char *write_policy(const char *trusted_proxies, const json_t *rules, const json_t *report) {
    GString *out = g_string_new(NULL);
    if (report) {
        add_comment(out, "", "Suggested from %s requests, %s to %s.",
                    COUNT_TEXT(report, "requests"), text_of(report, "first"),
                    text_of(report, "last"));
        add_sentences(out, "", "WARNING: ", json_object_get(report, "warnings"));
    }
    g_string_append(out, "\ngateway:\n  upstream: http://127.0.0.1:3000  # your server\n\nmode: "
                         "shadow  # it refuses nobody until you remove this line\n");
    if (trusted_proxies) {
        g_autofree char *list = g_strcanon(g_strdup(trusted_proxies),
                                           G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./:, -", '_');
        g_auto(GStrv) items = g_strsplit(list, ",", -1);
        g_string_append(out, "\ntrusted_proxies:\n");
        for (char **item = items; *item; item++)
            g_string_append_printf(out, "  - \"%s\"\n", g_strstrip(*item));
    }
    for (size_t i = 0; i < json_array_size(rules); i++) {
        g_string_append(out, i == 0 ? "\nrules:\n" : "\n");
        add_rule(out, json_array_get(rules, i),
                 json_array_get(json_object_get(report, "rules"), i));
    }
    return g_string_free(out, FALSE);
}

static struct policy *load_draft(const char *trusted_proxies, const json_t *rules, char **error) {
    g_autofree char *text = write_policy(trusted_proxies, rules, NULL);
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    struct policy *policy =
        policy_from_text(rules ? "the suggestion" : "--trusted-proxies", span_of(text), errors);
    if (!policy)
        *error = g_strdup(errors->pdata[0]);
    return policy;
}

struct policy *policy_of_proxies(const char *trusted_proxies, char **error) {
    return load_draft(trusted_proxies, NULL, error);
}

static json_t *advise_from_traffic(struct traffic *traffic, const struct policy *policy,
                                   const struct log_inputs *inputs, json_t *warnings,
                                   char **error) {
    if (traffic->requests == 0) {
        *error = g_strdup("the log has only calls that name a rule, and suggest needs requests");
        return NULL;
    }
    if (mark_flooding_clients(traffic)) {
        struct logs *logs = logs_open(inputs, error);
        if (!logs)
            return NULL;
        traffic_measure_networks_again(traffic, policy, logs);
        logs_close(logs);
    }
    return advise_rules(traffic, mark_flooding_networks(traffic), warnings);
}

static json_t *advise(const struct log_inputs *inputs, const char *trusted_proxies,
                      json_t **warnings, char **error) {
    struct policy *policy = policy_of_proxies(trusted_proxies, error);
    struct logs *logs = policy ? logs_open(inputs, error) : NULL;
    json_t *rules = NULL;
    if (logs) {
        struct traffic traffic;
        traffic_measure(&traffic, policy, logs);
        logs_close(logs);
        *warnings = advise_warnings(&traffic);
        rules = advise_from_traffic(&traffic, policy, inputs, *warnings, error);
        traffic_free(&traffic);
    }
    policy_unref(policy);
    return rules;
}

json_t *suggest(const struct log_inputs *inputs, const char *trusted_proxies, bool is_for_page,
                char **error) {
    json_auto_t *warnings = NULL;
    json_auto_t *rules = advise(inputs, trusted_proxies, &warnings, error);
    struct policy *policy = rules ? load_draft(trusted_proxies, rules, error) : NULL;
    json_t *report =
        policy ? replay(inputs,
                        &(struct replay_options){
                            .policy = policy, .warns_of_surge = true, .is_for_page = is_for_page},
                        error)
               : NULL;
    policy_unref(policy);
    if (!report)
        return NULL;
    json_array_extend(warnings, json_object_get(report, "warnings"));
    json_object_set(report, "warnings", warnings);
    for (size_t i = 0; i < json_array_size(rules); i++)
        json_object_set(json_array_get(json_object_get(report, "rules"), i), "suggested",
                        json_array_get(rules, i));
    g_autofree char *text = write_policy(trusted_proxies, rules, report);
    json_object_set_new(report, "policy", json_string(text));
    g_autofree char *bare = write_policy(trusted_proxies, rules, NULL);
    if (is_for_page)
        json_object_set_new(json_object_get(report, "page"), "bare_policy",
                            json_string(g_strstrip(bare)));
    return report;
}
