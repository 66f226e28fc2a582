#include "policy/explain/request_json.h"

#include "base/json_text.h"
#include "policy/secrets.h"

/*
 * Returns the source's value in the request, or its digest if the source is secret. The result is
 * empty if the value is absent. The caller frees it.
 */
static GString *sent_value(const struct policy *policy, struct facts *facts,
                           const struct source *source) {
    value_begin(&facts->value, false);
    value_from_source(&facts->value, facts->request, source);
    struct span value = value_at(&facts->value, 0);
    if (source->secret && value.size > 0)
        return g_string_new(digest_of_secret(policy, value).text);
    return g_string_new_len(value.data, (gssize)value.size);
}

/* Only the query parameters that rules read are kept, because any other might be a secret. */
static void add_path(struct buffer *out, const struct policy *policy, struct facts *facts) {
    g_autoptr(GString) path = NULL;
    for (size_t i = 0; !path && i < facts->readings.count; i++)
        path = path_without_secrets(policy, reading_at(&facts->readings, i));
    struct span sent = span_before(facts->request->target, '?');
    path = path ? path : g_string_new_len(sent.data, (gssize)sent.size);
    char separator = '?';
    for (size_t i = 0; i < policy->used_source_count; i++) {
        const struct source *source = &policy->used_sources[i];
        g_autoptr(GString) value =
            source->kind == SOURCE_QUERY ? sent_value(policy, facts, source) : NULL;
        if (!value || value->len == 0)
            continue;
        g_autofree char *escaped = g_uri_escape_bytes((const guint8 *)value->str, value->len, NULL);
        g_string_append_printf(path, "%c%.*s=%s", separator, SPAN_ARGS(source->name), escaped);
        separator = '&';
    }
    json_add_string(out, (struct span){path->str, path->len});
}

static void add_member(struct buffer *out, bool is_first, struct span name, struct span value) {
    buffer_add_text(out, is_first ? "" : ",");
    json_add_string(out, name);
    buffer_add_char(out, ':');
    json_add_string(out, value);
}

static void add_headers(struct buffer *out, const struct policy *policy, struct facts *facts) {
    g_autoptr(GString) cookies = g_string_new(NULL);
    size_t count = 0;
    for (size_t i = 0; i < policy->used_source_count; i++) {
        const struct source *source = &policy->used_sources[i];
        g_autoptr(GString) value = source->kind == SOURCE_HEADER || source->kind == SOURCE_COOKIE
                                       ? sent_value(policy, facts, source)
                                       : NULL;
        if (value && value->len > 0 && source->kind == SOURCE_COOKIE)
            g_string_append_printf(cookies, "%s%.*s=%s", cookies->len ? "; " : "",
                                   SPAN_ARGS(source->name), value->str);
        else if (value && value->len > 0)
            add_member(out, count++ == 0, source->name, (struct span){value->str, value->len});
    }
    if (cookies->len > 0)
        add_member(out, count == 0, SPAN("Cookie"), span_of(cookies->str));
}

static void add_basic_user(struct buffer *out, const struct policy *policy, struct facts *facts) {
    for (size_t i = 0; i < policy->used_source_count; i++) {
        const struct source *source = &policy->used_sources[i];
        g_autoptr(GString) user =
            source->kind == SOURCE_BASIC_USER ? sent_value(policy, facts, source) : NULL;
        if (user && user->len > 0)
            add_member(out, false, SPAN("basic_user"), span_of(user->str));
    }
}

void request_add_json(struct buffer *out, const struct policy *policy, struct facts *facts) {
    struct address_text address = address_format(facts->identity.address);
    add_member(out, false, SPAN("ip"), span_of(address.text));
    add_member(out, false, SPAN("method"), facts->request->method);
    add_member(out, false, SPAN("host"), facts_host(facts, facts->request->host));
    buffer_add(out, SPAN(",\"path\":"));
    add_path(out, policy, facts);
    add_basic_user(out, policy, facts);
    buffer_add(out, SPAN(",\"headers\":{"));
    add_headers(out, policy, facts);
    buffer_add_char(out, '}');
}
