#include "policy/request/source.h"

#define MAX_API_KEY_SOURCES 8

/* How each source is written in a policy. Those that take a name end in a colon. */
static const char *const SOURCE_WORDS[] = {
    [SOURCE_IP] = "ip",        [SOURCE_CUSTOMER] = "customer", [SOURCE_HEADER] = "header:",
    [SOURCE_QUERY] = "query:", [SOURCE_COOKIE] = "cookie:",    [SOURCE_PARAM] = "param:",
    [SOURCE_JWT] = "jwt:",     [SOURCE_BODY] = "body:",        [SOURCE_METHOD] = "method",
    [SOURCE_PATH] = "path",    [SOURCE_HOST] = "host",         [SOURCE_GLOBAL] = "global",
    [SOURCE_GIVEN] = "given",  [SOURCE_NETWORK] = "network",   [SOURCE_BASIC_USER] = "basic_user",
    [SOURCE_BEARER] = NULL,
};

bool name_looks_secret(struct span text) {
    g_autofree char *name = g_ascii_strdown(text.data, (gssize)text.size);
    const char *const *words =
        WORDS("key", "token", "secret", "password", "authorization", "cookie");
    for (; *words; words++)
        if (strstr(name, *words))
            return true;
    return false;
}

/*
 * Accepts both `header:X-Api-Key` and `header: X-Api-Key`. YAML parses the second as a map, because
 * of the space.
 */
static const char *read_source_text(struct reader *reader, const struct node *node) {
    if (node->kind != NODE_MAP || node->count != 1)
        return read_text(reader, node);
    const char *name = read_text(reader, node_value(node, 0));
    return name ? arena_adopt(reader->arena, g_strconcat(node_key(node, 0)->text, ":", name, NULL),
                              g_free)
                : NULL;
}

static struct source parse_source(struct reader *reader, const struct node *node,
                                  const char *text) {
    struct source source = {SOURCE_IP, SPAN(""), "ip", false};
    if (!text)
        return source;
    struct span rest = span_of(text);
    struct span word = span_trim(span_cut(&rest, ':'));
    for (enum source_kind kind = 0; SOURCE_WORDS[kind]; kind++) {
        if (!span_equal_nocase(word, span_before(span_of(SOURCE_WORDS[kind]), ':')))
            continue;
        bool takes_name = strchr(SOURCE_WORDS[kind], ':');
        source.kind = kind;
        source.name = span_trim(rest);
        char *label = g_strdup_printf("%s%.*s", SOURCE_WORDS[kind], SPAN_ARGS(source.name));
        source.label = arena_adopt(reader->arena, label, g_free);
        /* Many APIs take their key as the user's name. */
        source.secret =
            kind == SOURCE_COOKIE || kind == SOURCE_BASIC_USER || name_looks_secret(source.name);
        if (kind == SOURCE_HEADER)
            reader_note_header(reader, source.name);
        if (takes_name != (source.name.size > 0))
            reader_fail(reader, node, "write this as %s%s", SOURCE_WORDS[kind],
                        takes_name ? "NAME" : ", without a name");
        else if (kind == SOURCE_HEADER && !is_header_name(source.name))
            reader_fail(reader, node, "'%.*s' is not a header's name", SPAN_ARGS(source.name));
        else if (span_has(source.name, ','))
            reader_fail(reader, node, "write a combination as a list, such as [ip, path]");
        return source;
    }
    g_autofree char *unknown = g_strndup(text, span_find(span_of(text), ':') + 1);
    reader_fail_unknown(reader, node, "key source", unknown, SOURCE_WORDS);
    return source;
}

struct source source_read(struct reader *reader, const struct node *node) {
    return parse_source(reader, node, node ? read_source_text(reader, node) : NULL);
}

static struct source read_api_key_source(struct reader *reader, const struct node *node) {
    if (!node)
        return (struct source){SOURCE_HEADER, SPAN("X-Api-Key"), "header:X-Api-Key", true};
    const char *text = read_source_text(reader, node);
    if (text && g_ascii_strcasecmp(text, "bearer") == 0)
        return (struct source){SOURCE_BEARER, SPAN("Authorization"), "bearer", true};
    if (text && !span_starts_nocase(span_of(text), SPAN("header")) &&
        !span_starts_nocase(span_of(text), SPAN("query")) &&
        g_ascii_strcasecmp(text, "basic_user") != 0) {
        /* Do not quote the value, because it may be an API key that was put here by mistake. */
        reader_fail(reader, node,
                    "api_key says where to look: header:NAME, query:NAME, bearer or basic_user");
        text = NULL;
    }
    return parse_source(reader, node, text);
}

struct sources api_key_sources_read(struct reader *reader, const struct node *node) {
    size_t count = node_list_size(node);
    if (node && (count == 0 || count > MAX_API_KEY_SOURCES)) {
        reader_fail(reader, node, "api_key has from 1 to %d sources", MAX_API_KEY_SOURCES);
        count = 0;
    }
    struct sources sources = {ARENA_NEW(reader->arena, struct source, count ?: 1), count ?: 1};
    for (size_t i = 0; i < sources.count; i++)
        sources.items[i] = read_api_key_source(reader, count ? node_list_item(node, i) : NULL);
    return sources;
}

bool sources_include(struct sources sources, const struct source *source) {
    for (size_t i = 0; i < sources.count; i++)
        if (sources.items[i].kind == source->kind &&
            header_names_alike(sources.items[i].name, source->name))
            return true;
    return false;
}

void value_from_source(struct value *value, const struct request *request,
                       const struct source *source) {
    if (source->kind == SOURCE_HEADER) {
        value_from_header(value, request->headers, source->name);
    } else if (source->kind == SOURCE_BEARER) {
        value_from_bearer(value, request->headers);
    } else if (source->kind == SOURCE_BASIC_USER && request->logged &&
               request->logged->basic_user.size > 0) {
        value_record(value, request->logged->basic_user);
    } else if (source->kind == SOURCE_BASIC_USER) {
        value_from_basic_user(value, request->headers);
    } else if (source->kind == SOURCE_COOKIE) {
        value_from_cookie(value, request->headers, source->name);
    } else if (source->kind == SOURCE_QUERY) {
        value_from_query(value, request, source->name);
    }
}
