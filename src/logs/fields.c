/* Makes an entry from a line's named fields. */
#include "engine/decision_log.h"
#include "engine/named_check.h"
#include "logs/readers.h"

/* Such a field counts only if no other has its role. */
#define RANK_IF_DOUBTFUL 100
#define DIGITS_OF_A_UNIX_TIME 9

/* As a time it would be before 1974, so it is more likely a duration. */
static bool is_small_number(struct span text) {
    struct span whole = span_before(text, '.');
    return whole.size < DIGITS_OF_A_UNIX_TIME && span_to_number(whole, UINT32_MAX, &(uint64_t){0});
}

void fields_begin(struct parser *parser) {
    struct line_fields *fields = &parser->fields;
    memset(fields->values, 0, sizeof fields->values);
    fields->key_size = 0;
    fields->has_bad_key = false;
}

static struct span with_dashes(struct parser *parser, struct span name) {
    struct span copy = parser_copy(parser, name);
    for (char *c = (char *)copy.data; c < copy.data + copy.size; c++)
        *c = (char)(*c == '_' ? '-' : *c);
    return copy;
}

void fields_add(struct parser *parser, const struct field_meaning *meaning, struct span value) {
    struct line_fields *fields = &parser->fields;
    enum field_role role = meaning->role;
    bool is_doubtful =
        unless_dash(value).size == 0 || (role == ROLE_TIME && is_small_number(value));
    unsigned rank = meaning->rank + (is_doubtful ? RANK_IF_DOUBTFUL : 0);
    if (role == ROLE_KEY && fields->key_size == MAX_KEY_SOURCES) {
        fields->has_bad_key = true;
    } else if (role == ROLE_KEY) {
        fields->key[fields->key_size++] = value;
    } else if (role != ROLE_NONE && (!fields->values[role].data || rank < fields->ranks[role])) {
        fields->values[role] = role == ROLE_RULE ? value : unless_dash(value);
        fields->ranks[role] = rank;
    }
    if (parser->entry.headers.count == MAX_LOG_FIELDS)
        return;
    /* Caddy logs REDACTED for a credential, which would make all those clients count as one. */
    if (meaning->header.size > 0 && !span_equal(value, SPAN("REDACTED")))
        parser_add_header(parser, with_dashes(parser, meaning->header), value);
    if (meaning->cookie.size > 0)
        parser_add_header(parser, SPAN("Cookie"),
                          parser_join(parser, meaning->cookie, '=', unless_dash(value)));
}

static bool names_client(const struct parser *parser) {
    return parser->fields.values[ROLE_CLIENT].data ||
           headers_find(parser->entry.headers, SPAN("X-Forwarded-For"));
}

static bool is_call(const struct parser *parser) {
    return parser->fields.values[ROLE_RULE].data && !parser->fields.values[ROLE_CLIENT].data;
}

bool fields_are_of_wrapper(const struct parser *parser) {
    return parser->fields.values[ROLE_MESSAGE].data && !names_client(parser) && !is_call(parser);
}

/* A line that has no time of its own gets that of its wrapper. */
static bool read_time(struct parser *parser) {
    struct span date = parser->fields.values[ROLE_DATE];
    struct span time = parser->fields.values[ROLE_TIME];
    if (parser->entry.time_us != NO_TIME)
        return true;
    if ((time.size == 0 || is_small_number(time)) &&
        parser_set_any_time(parser, date.size > 0 ? date : parser->wrapper_time))
        return true;
    if (time.size == 0)
        return false;
    return parser_set_any_time(parser, time) ||
           parser_set_iso_time(
               parser,
               parser_join(parser, date.size > 0 ? date : span_of(parser->date), 'T', time));
}

static void read_request(struct parser *parser) {
    const struct span *values = parser->fields.values;
    struct span *texts = parser->entry.texts;
    texts[LOG_CLIENT] = values[ROLE_CLIENT];
    texts[LOG_HOST] = values[ROLE_HOST];
    texts[LOG_METHOD] = values[ROLE_METHOD];
    texts[LOG_USER] = values[ROLE_USER];
    texts[LOG_CUSTOMER] = values[ROLE_CUSTOMER];
    struct span line = values[ROLE_REQUEST_LINE];
    /* Logstash has the path in `request`, and the log file's in `path`. */
    struct span path = starts_with(line, '/') ? line : values[ROLE_PATH];
    if (path.data && path.size > 0 && values[ROLE_QUERY].size > 0 && !span_has(path, '?'))
        path = parser_join(parser, path, '?',
                           span_after(values[ROLE_QUERY], starts_with(values[ROLE_QUERY], '?')));
    if (path.data)
        parser_set_target(parser, path);
    if (line.data && !starts_with(line, '/') && (!path.data || span_has(line, ' ')))
        parser_set_request_line(parser, line);
    parser_set_status(parser, values[ROLE_STATUS]);
    parser->entry.has_digests = values[ROLE_REFUSALS].data;
}

static const char *read_call(struct parser *parser) {
    const struct line_fields *fields = &parser->fields;
    struct log_entry *entry = &parser->entry;
    struct span cost = fields->values[ROLE_COST];
    g_autofree char *operation =
        g_strndup(fields->values[ROLE_OPERATION].data, fields->values[ROLE_OPERATION].size);
    entry->cost = RULES_OWN_COST;
    entry->is_with_next = span_equal(fields->values[ROLE_WITH_NEXT], SPAN("true"));
    entry->texts[LOG_RULE] = fields->values[ROLE_RULE];
    if (operation && !decision_log_read_operation(operation, &entry->operation))
        return "its 'operation' is unknown";
    if (cost.data &&
        (!span_to_number(cost, LG_MAX_AMOUNT + 1, &entry->cost) || entry->cost > LG_MAX_AMOUNT))
        return "its 'cost' is not a whole number from 0 to 10^12";
    if (fields->has_bad_key)
        return "its 'key' is not a string or a list of strings";
    entry->headers.count = fields->key_size;
    for (size_t i = 0; i < fields->key_size; i++)
        parser->headers[i] = (struct header){.value = fields->key[i]};
    return NULL;
}

const char *fields_finish(struct parser *parser) {
    if (!read_time(parser))
        return "it has no time that can be read; see --field time=NAME";
    parser->entry.texts[LOG_PLAN] = parser->fields.values[ROLE_PLAN];
    if (is_call(parser))
        return read_call(parser);
    read_request(parser);
    return names_client(parser) ? NULL : "it has no client address; see --field ip=NAME";
}
