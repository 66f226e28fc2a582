#include "policy/secrets.h"

#include <sodium.h>

/* A path pattern in which one capture holds a secret. */
struct secret_param {
    struct path_pattern pattern;
    size_t capture;
};

struct short_digest digest_of_secret(const struct policy *policy, struct span value) {
    unsigned char bytes[crypto_generichash_BYTES_MIN];
    struct short_digest digest;
    crypto_generichash(bytes, sizeof bytes, (const unsigned char *)value.data, value.size,
                       policy->settings.store.secret, sizeof policy->settings.store.secret);
    sodium_bin2hex(digest.text, sizeof digest.text, bytes, DIGEST_BYTES);
    return digest;
}

bool source_is_secret(const struct policy *policy, struct source source) {
    return name_looks_secret(source.name) || sources_include(policy->identity.api_key, &source);
}

/*
 * Replaces what follows the secret capture with **. The secret in /reset/{token}/confirm is then
 * also hidden in a mistyped path such as /reset/abc/confrim. The pattern is left alone if it has no
 * literal prefix or has ** before the capture, because the start of a path does not then show where
 * the secret is.
 */
static void accept_any_suffix(struct arena *arena, struct path_pattern *pattern, size_t capture) {
    size_t count = 0;
    for (const struct pattern_segment *each = pattern->segments;; each++) {
        count++;
        if (each->kind == SEGMENT_ANY_DEPTH || pattern->prefix.size == 0)
            return;
        if (each->kind == SEGMENT_CAPTURE && each->capture == capture)
            break;
    }
    struct pattern_segment *segments = ARENA_NEW(arena, struct pattern_segment, count + 1);
    memcpy(segments, pattern->segments, count * sizeof *segments);
    segments[count].kind = SEGMENT_ANY_DEPTH;
    pattern->segments = segments;
    pattern->segment_count = count + 1;
}

static void add_secret_param(struct policy *policy, struct conditions match, struct span name) {
    for (const struct condition *each = match.items; each < match.items + match.count; each++) {
        for (size_t i = 0; i < each->path_count; i++) {
            int capture = path_pattern_capture(&each->paths[i], name);
            if (capture < 0)
                continue;
            struct secret_param *param = ARENA_NEW(policy->arena, struct secret_param, 1);
            *param = (struct secret_param){each->paths[i], (size_t)capture};
            accept_any_suffix(policy->arena, &param->pattern, param->capture);
            g_ptr_array_add(policy->secret_params, param);
        }
    }
}

static void find_secret_params(struct policy *policy) {
    policy->secret_params = arena_new_array(policy->arena);
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++)
        for (size_t i = 0; i < rule->key.source_count; i++)
            if (rule->key.sources[i].kind == SOURCE_PARAM && rule->key.sources[i].secret)
                add_secret_param(policy, rule->match, rule->key.sources[i].name);
}

GString *path_without_secrets(const struct policy *policy, struct span reading) {
    g_autoptr(GPtrArray) secrets = NULL;
    for (guint i = 0; i < policy->secret_params->len; i++) {
        const struct secret_param *param = policy->secret_params->pdata[i];
        struct captures captures;
        if (!path_pattern_fits(&param->pattern, reading, &captures))
            continue;
        secrets = secrets ? secrets : g_ptr_array_new();
        g_ptr_array_add(secrets, (char *)captures.values[param->capture].data);
    }
    GString *path = secrets ? g_string_new(NULL) : NULL;
    while (secrets && reading.size > 0) {
        struct span segment = reading_cut_segment(&reading);
        g_string_append_c(path, '/');
        if (g_ptr_array_find(secrets, segment.data, NULL))
            g_string_append(path, digest_of_secret(policy, segment).text);
        else
            g_string_append_len(path, segment.data, (gssize)segment.size);
    }
    return path;
}

static void add_source(struct policy *policy, GArray *sources, struct source source) {
    source.secret |= source_is_secret(policy, source);
    for (guint i = 0; i < sources->len; i++) {
        const struct source *known = &g_array_index(sources, struct source, i);
        if (known->kind == source.kind && span_equal(known->name, source.name))
            return;
    }
    g_array_append_val(sources, source);
}

static void add_condition_fields(struct policy *policy, GArray *sources,
                                 struct conditions conditions) {
    for (const struct condition *each = conditions.items;
         each < conditions.items + conditions.count; each++)
        for (size_t i = 0; i < each->field_count; i++)
            if (each->fields[i].kind == SOURCE_HEADER || each->fields[i].kind == SOURCE_QUERY)
                add_source(
                    policy, sources,
                    (struct source){.kind = each->fields[i].kind, .name = each->fields[i].name});
}

void secrets_prepare(struct policy *policy) {
    g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(struct source));
    add_condition_fields(policy, sources, policy->exempt);
    add_condition_fields(policy, sources, policy->deny);
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        add_condition_fields(policy, sources, rule->match);
        add_condition_fields(policy, sources, rule->unless);
        for (size_t i = 0; i < rule->key.source_count; i++) {
            const struct source *source = &rule->key.sources[i];
            if (source->kind == SOURCE_HEADER || source->kind == SOURCE_QUERY ||
                source->kind == SOURCE_COOKIE || source->kind == SOURCE_BASIC_USER)
                add_source(policy, sources, *source);
        }
    }
    find_secret_params(policy);
    policy->used_source_count = sources->len;
    policy->used_sources = arena_adopt(policy->arena, g_array_steal(sources, NULL), g_free);
}
