/* Parses logs with one JSON object on each line. Servers name the members differently. */
#include "engine/json.h"

#include "base/json_scan.h"
#include "engine/decision_log.h"
#include "engine/named_check.h"
#include "logs/parser.h"

#define MAX_VALUES_IN_A_LINE 16384

enum member { TIME, IP, METHOD, PATH, REQUEST, HOST, STATUS, HEADERS, MEMBERS };

/*
 * The names to try for each member, in order. Both --field and Lifeguard's decision log use the
 * first name. A dot selects a nested member, so "request.uri" is `uri` in the object `request`.
 */
static const char *const NAMES[MEMBERS][10] = {
    [TIME] = {"time", "ts", "msec", "time_iso8601", "time_local", "timestamp", "@timestamp"},
    [IP] = {"ip", "request.client_ip", "request.remote_ip", "request.remote_addr", "ClientHost",
            "remote_addr", "client_ip", "remote_ip"},
    [METHOD] = {"method", "request.method", "RequestMethod", "request_method"},
    [PATH] = {"path", "request.uri", "RequestPath", "request_uri", "uri", "url"},
    [REQUEST] = {"request"},
    [HOST] = {"host", "request.host", "RequestHost", "http_host", "server_name"},
    [STATUS] = {"status", "DownstreamStatus"},
    [HEADERS] = {"headers", "request.headers"},
};

bool json_name_is_valid(const char *option) {
    struct span member = span_of(option);
    struct span what = span_cut(&member, '=');
    bool is_known = span_starts_nocase(what, SPAN("header:")) &&
                    is_header_name(span_after(what, strlen("header:")));
    for (enum member each = 0; each < MEMBERS; each++)
        is_known |= span_equal(what, span_of(NAMES[each][0]));
    return is_known && member.size > 0;
}

/* Tries `path` as one name, dots included, and then as a path through nested objects. */
static json_t *member_at_path(json_t *object, struct span path) {
    json_t *value = json_object_getn(object, path.data, path.size);
    if (value || !span_has(path, '.'))
        return json_is_null(value) ? NULL : value;
    while (object && path.size > 0) {
        struct span name = span_cut(&path, '.');
        object = json_object_getn(object, name.data, name.size);
    }
    return object;
}

static json_t *find(const struct parser *parser, enum member member) {
    for (const char *const *option = parser->json_names; option && *option; option++) {
        struct span path = span_of(*option);
        if (span_equal(span_cut(&path, '='), span_of(NAMES[member][0])))
            return member_at_path(parser->root, path);
    }
    /* Prefer Traefik's StartUTC, because its `time` is when it wrote the line. */
    json_t *value = member == TIME ? json_object_get(parser->root, "StartUTC") : NULL;
    for (const char *const *name = NAMES[member]; !value && *name; name++)
        value = member_at_path(parser->root, span_of(*name));
    return value;
}

static bool read_time(struct parser *parser, const json_t *time) {
    if (!json_is_string(time))
        return json_is_number(time) && parser_set_unix_time(parser, json_number_value(time));
    char *end;
    double number = g_ascii_strtod(json_string_value(time), &end);
    if (!*end && json_string_length(time) > 0)
        return parser_set_unix_time(parser, number);
    return parser_set_iso_time(parser, json_span(time)) ||
           parser_set_common_time(parser, json_span(time));
}

/*
 * `value` is a string or a list of strings. "REDACTED", which Caddy logs in place of a credential,
 * is left out, since it would make all those clients count as one.
 */
static void add_header(struct parser *parser, struct span name, const json_t *value) {
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        const json_t *each = json_is_array(value) ? json_array_get(value, i) : value;
        if (json_is_string(each) && !span_equal(json_span(each), SPAN("REDACTED")))
            parser_add_field(parser, name, json_span(each));
    }
}

static struct span with_dashes(struct buffer *out, const char *name) {
    size_t start = buffer_size(out);
    for (; *name; name++)
        buffer_add_char(out, (char)(*name == '_' ? '-' : *name));
    return span_after(buffer_span(out), start);
}

static void read_headers(struct parser *parser) {
    const char *name;
    json_t *value;
    json_t *headers = find(parser, HEADERS);
    json_object_foreach(headers, name, value) {
        add_header(parser, span_of(name), value);
    }
    /* Headers can be at the top level too: nginx's http_referer, or Traefik's request_Referer. */
    json_object_foreach(parser->root, name, value) {
        if (g_str_has_prefix(name, "http_"))
            add_header(parser, with_dashes(&parser->decoded, name + strlen("http_")), value);
        else if (g_str_has_prefix(name, "request_") && g_ascii_isupper(name[strlen("request_")]))
            add_header(parser, span_of(name + strlen("request_")), value);
    }
    for (const char *const *option = parser->json_names; option && *option; option++) {
        struct span path = span_of(*option);
        struct span what = span_cut(&path, '=');
        if (span_has(what, ':'))
            add_header(parser, span_after(what, strlen("header:")),
                       member_at_path(parser->root, path));
    }
}

static void set_text(struct parser *parser, enum log_text which, const json_t *value) {
    if (json_is_string(value))
        parser->entry.texts[which] = unless_dash(json_span(value));
}

static void read_request(struct parser *parser) {
    const json_t *line = find(parser, REQUEST);
    const json_t *path = find(parser, PATH);
    const json_t *status = find(parser, STATUS);
    uint64_t number;
    set_text(parser, LOG_CLIENT, find(parser, IP));
    set_text(parser, LOG_HOST, find(parser, HOST));
    set_text(parser, LOG_METHOD, find(parser, METHOD));
    set_text(parser, LOG_CUSTOMER, json_object_get(parser->root, "customer"));
    set_text(parser, LOG_PLAN, json_object_get(parser->root, "plan"));
    if (json_is_string(path))
        parser_set_target(parser, json_span(path));
    if (json_is_string(line) && (!json_is_string(path) || span_has(json_span(line), ' ')))
        parser_set_request_line(parser, json_span(line));
    if (json_is_string(status))
        parser_set_status(parser, json_span(status));
    else if (json_to_number(status, STATUS_LIMIT - 1, &number) && number >= 100)
        parser->entry.status = (int)number;
    parser->entry.has_digests = json_object_get(parser->root, "refusals");
    read_headers(parser);
}

static const char *read_call(struct parser *parser) {
    struct log_entry *entry = &parser->entry;
    const json_t *cost = json_given(parser->root, "cost");
    const char *operation = json_string_value(json_object_get(parser->root, "operation"));
    struct key_texts key;
    entry->cost = RULES_OWN_COST;
    entry->is_with_next = json_is_true(json_object_get(parser->root, "with_next"));
    entry->texts[LOG_RULE] = json_span(json_object_get(parser->root, "rule"));
    set_text(parser, LOG_PLAN, json_object_get(parser->root, "plan"));
    if (operation && !decision_log_read_operation(operation, &entry->operation))
        return "its 'operation' is unknown";
    if (cost && !json_to_number(cost, LG_MAX_AMOUNT, &entry->cost))
        return "its 'cost' is not a whole number from 0 to 10^12";
    if (!json_read_key(json_given(parser->root, "key"), &key))
        return "its 'key' is not a string or a list of strings";
    for (size_t i = 0; i < key.count; i++) {
        size_t start = buffer_size(&parser->decoded);
        buffer_add(&parser->decoded, key.items[i]);
        parser->headers[entry->headers.count++] =
            (struct header){.value = span_after(buffer_span(&parser->decoded), start)};
    }
    return NULL;
}

const char *read_json(struct parser *parser, struct span line) {
    json_decref(g_steal_pointer(&parser->root));
    if (line.size > MAX_VALUES_IN_A_LINE && json_measure(line).parts > MAX_VALUES_IN_A_LINE)
        return "it has too many values";
    g_autofree char *text = g_utf8_make_valid(line.data, (gssize)line.size);
    parser->root = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!parser->root)
        return "it is not valid JSON";
    if (!read_time(parser, find(parser, TIME)))
        return "it has no time that can be read; see --field time=NAME";
    if (json_is_string(json_object_get(parser->root, "rule")) && !find(parser, IP))
        return read_call(parser);
    read_request(parser);
    bool has_client = parser->entry.texts[LOG_CLIENT].data ||
                      headers_find(parser->entry.headers, SPAN("X-Forwarded-For"));
    return has_client ? NULL : "it has no client address; see --field ip=NAME";
}
