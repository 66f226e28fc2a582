#include "replay/missing_data.h"

#include "policy/rules/facts.h"
#include "policy/secrets.h"

/* The response's status is not a key source, so it borrows a kind that is never looked up here. */
#define STATUS_SOURCE SOURCE_GLOBAL

static bool has_sent_value(const struct log_entry *entry, const struct source *source) {
    for (size_t i = 0; source->kind == SOURCE_HEADER && i < entry->headers.count; i++)
        if (header_names_alike(entry->headers.items[i].name, source->name))
            return true;
    struct logged logged;
    struct request request;
    entry_describe(entry, &request, &logged);
    struct value value = {0};
    value_from_source(&value, &request, source);
    bool has_value = value_count(&value) > 0;
    value_free(&value);
    return has_value;
}

static bool has_any_sent_value(const struct log_entry *entry, struct sources sources) {
    for (size_t i = 0; i < sources.count; i++)
        if (has_sent_value(entry, &sources.items[i]))
            return true;
    return false;
}

static bool entry_has(const struct policy *policy, const struct log_entry *entry,
                      const struct source *source) {
    const struct source bearer = {.kind = SOURCE_BEARER};
    switch (source->kind) {
    case SOURCE_IP:
    case SOURCE_NETWORK:
        return true;
    case STATUS_SOURCE:
        return entry->status;
    case SOURCE_METHOD:
        return entry->texts[LOG_METHOD].data;
    case SOURCE_PATH:
    case SOURCE_PARAM:
        return entry->texts[LOG_TARGET].data;
    case SOURCE_HOST:
        return entry->texts[LOG_HOST].data;
    case SOURCE_JWT:
        return has_sent_value(entry, &bearer);
    case SOURCE_CUSTOMER:
        return entry->texts[LOG_CUSTOMER].data ||
               has_any_sent_value(entry, policy->identity.api_key) ||
               (policy->identity.jwt && has_sent_value(entry, &bearer));
    default:
        return has_sent_value(entry, source);
    }
}

/*
 * Whether the log records this source. Any one request may simply not have sent it, so it is enough
 * that each log format in the sample has one entry with it.
 */
static bool log_has(const struct policy *policy, const GPtrArray *sample,
                    const struct source *source) {
    unsigned formats = 0;
    unsigned formats_with_source = 0;
    for (guint i = 0; i < sample->len; i++) {
        const struct log_entry *entry = sample->pdata[i];
        if (entry_is_call(entry) || formats_with_source >> entry->format & 1)
            continue;
        formats |= 1U << entry->format;
        formats_with_source |= (unsigned)entry_has(policy, entry, source) << entry->format;
    }
    return formats_with_source == formats;
}

/* Returns a phrase such as "header X-User" if the log does not record the source, or else NULL. */
static char *describe_if_missing(const struct policy *policy, const GPtrArray *sample,
                                 enum source_kind kind, struct span name) {
    static const char *const WHAT[] = {[SOURCE_IP] = "addresses",
                                       [SOURCE_NETWORK] = "addresses",
                                       [SOURCE_CUSTOMER] = "API keys or tokens",
                                       [SOURCE_HEADER] = "header ",
                                       [SOURCE_QUERY] = "query parameter ",
                                       [SOURCE_COOKIE] = "cookie ",
                                       [SOURCE_PARAM] = "paths",
                                       [SOURCE_JWT] = "tokens",
                                       [SOURCE_BODY] = "bodies",
                                       [SOURCE_METHOD] = "methods",
                                       [SOURCE_PATH] = "paths",
                                       [SOURCE_HOST] = "host names",
                                       [SOURCE_BASIC_USER] = "users of Basic authentication",
                                       [STATUS_SOURCE] = "statuses"};
    if (log_has(policy, sample, &(struct source){.kind = kind, .name = name}))
        return NULL;
    return g_strdup_printf("%s%.*s", WHAT[kind],
                           g_str_has_suffix(WHAT[kind], " ") ? (int)name.size : 0, name.data);
}

/*
 * The decision log has only a digest of a secret field. That shows that the field was sent, which
 * is enough for the pattern *, but it cannot be matched against any other pattern.
 */
static char *field_missing_data(const struct policy *policy, const GPtrArray *sample,
                                const struct field_condition *wanted) {
    bool needs_value =
        !g_strv_contains(wanted->patterns.items, "*") &&
        source_is_secret(policy, (struct source){.kind = wanted->kind, .name = wanted->name});
    for (guint i = 0; needs_value && i < sample->len; i++)
        if (((const struct log_entry *)sample->pdata[i])->has_digests)
            return g_strdup_printf("values of the secret %s %s",
                                   wanted->kind == SOURCE_HEADER ? "header" : "field",
                                   wanted->name.data);
    return describe_if_missing(policy, sample, wanted->kind, wanted->name);
}

char *conditions_missing_data(const struct policy *policy, struct conditions conditions,
                              const GPtrArray *sample) {
    char *missing = NULL;
    for (const struct condition *each = conditions.items;
         !missing && each < conditions.items + conditions.count; each++) {
        const size_t needs[] = {[SOURCE_CUSTOMER] = each->plans.count + each->customers.count,
                                [SOURCE_METHOD] = each->methods.count,
                                [SOURCE_PATH] = each->path_count,
                                [SOURCE_HOST] = each->hosts.count};
        for (enum source_kind kind = 0; !missing && kind < G_N_ELEMENTS(needs); kind++)
            missing = needs[kind] ? describe_if_missing(policy, sample, kind, SPAN("")) : NULL;
        for (size_t i = 0; !missing && i < each->field_count; i++)
            missing = field_missing_data(policy, sample, &each->fields[i]);
    }
    return missing;
}

char *rule_missing_data(const struct policy *policy, const struct rule *rule,
                        const GPtrArray *sample) {
    if (rule->algorithm == ALGORITHM_IN_FLIGHT)
        return g_strdup("durations");
    if (rule->only_when_named)
        return g_strdup("calls that name it");
    if (rule->cost.header.size > 0)
        return g_strdup("response headers");
    if (rule->reads_prompt || rule->cost.field.size > 0)
        return g_strdup("bodies of requests and responses");
    char *missing = NULL;
    for (size_t i = 0;
         !missing && i < rule->key.source_count && !key_has(&rule->key, SOURCE_GLOBAL); i++)
        missing = describe_if_missing(policy, sample, rule->key.sources[i].kind,
                                      rule->key.sources[i].name);
    if (!missing && rule->counted_statuses)
        missing = describe_if_missing(policy, sample, STATUS_SOURCE, SPAN(""));
    if (!missing && rule->has_overrides)
        missing = describe_if_missing(policy, sample, SOURCE_CUSTOMER, SPAN(""));
    if (!missing)
        missing = conditions_missing_data(policy, rule->match, sample);
    return missing ? missing : conditions_missing_data(policy, rule->unless, sample);
}
