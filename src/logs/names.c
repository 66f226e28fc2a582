#include "logs/names.h"

#include <glib.h>

#define LONGEST_NAME 256
#define MOST_NAMES 20

/* What --field calls each role. */
static const char *const OPTION_NAMES[] = {"time",    "ip",   "method", "path",
                                           "request", "host", "status", "basic_user"};

/* The names for each role, best first and in lower case. */
static const char *const NAMES[ROLE_NONE][MOST_NAMES + 1] = {
    /* A request's start comes before `time`, which may be when the line was written. */
    [ROLE_TIME] = {"startutc", "edgestarttimestamp", "timestamp(ms)", "start_time", "started_at",
                   "time", "ts", "msec", "time_iso8601", "time_local", "timestamp", "@timestamp",
                   "requesttime", "edgeendtimestamp", "__realtime_timestamp"},
    [ROLE_CLIENT] = {"ip", "request.client_ip", "request.remote_ip", "request.remote_addr",
                     "clienthost", "remote_addr", "client_ip", "remote_ip", "clientip", "c-ip",
                     "httprequest.remoteip", "client.ip", "source.ip", "req.remoteaddress", "fwd",
                     "downstream_remote_address", "remote_host", "realip_remote_addr"},
    [ROLE_METHOD] = {"method", "request.method", "requestmethod", "request_method", "cs-method",
                     "clientrequestmethod", "httprequest.requestmethod", "http.request.method",
                     "req.method", "httpmethod", "verb"},
    [ROLE_PATH] = {"path", "request.uri", "requestpath", "request_uri", "uri", "url", "cs-uri",
                   "cs-uri-stem", "clientrequesturi", "clientrequestpath", "httprequest.requesturl",
                   "url.original", "url.path", "req.url"},
    [ROLE_REQUEST_LINE] = {"request"},
    [ROLE_HOST] = {"host", "request.host", "requesthost", "http_host", "x-host-header", "cs(host)",
                   "cs-host", "clientrequesthost", "authority", "url.domain", "req.headers.host",
                   "request.headers.host", "server_name"},
    [ROLE_STATUS] = {"status", "downstreamstatus", "sc-status", "edgeresponsestatus",
                     "response_code", "httprequest.status", "http.response.status_code",
                     "response.status", "res.statuscode", "status_code"},
    [ROLE_USER] = {"basic_user", "remote_user", "cs-username", "clientusername"},
    [ROLE_DATE] = {"date"},
    [ROLE_QUERY] = {"cs-uri-query", "args", "query_string", "url.query"},
    [ROLE_MESSAGE] = {"log", "message", "textpayload", "line", "msg"},
    [ROLE_CUSTOMER] = {"customer"},
    [ROLE_PLAN] = {"plan"},
    [ROLE_REFUSALS] = {"refusals"},
    [ROLE_RULE] = {"rule"},
    [ROLE_KEY] = {"key"},
    [ROLE_COST] = {"cost"},
    [ROLE_OPERATION] = {"operation"},
    [ROLE_WITH_NEXT] = {"with_next"},
};

/* In each row, the header comes first. */
static const char *const HEADER_NAMES[][6] = {
    {"X-Forwarded-For", "x-forwarded-for", "x_forwarded_for"},
    {"User-Agent", "user_agent", "clientrequestuseragent", "httprequest.useragent",
     "user_agent.original"},
    {"Referer", "referer", "clientrequestreferer", "httprequest.referer"},
};

/* What comes before a header's name. nginx has the first, and the rest are objects of headers. */
static const struct span HEADER_PREFIXES[] = {
    SPAN_INIT("http_"), SPAN_INIT("headers."), SPAN_INIT("request.headers."),
    SPAN_INIT("req.headers."), SPAN_INIT("requestheaders.")};

/* Objects in which a log collector puts a line that it has parsed. */
static const struct span WRAPPER_PREFIXES[] = {SPAN_INIT("jsonPayload."), SPAN_INIT("log."),
                                               SPAN_INIT("message."), SPAN_INIT("log_processed.")};

static void add_name(GHashTable *table, const char *name, struct field_meaning meaning) {
    g_hash_table_insert(table, (char *)name, g_memdup2(&meaning, sizeof meaning));
}

static gpointer index_names(gpointer unused) {
    GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);
    for (enum field_role role = 0; role < ROLE_NONE; role++)
        for (unsigned i = 0; NAMES[role][i]; i++)
            add_name(table, NAMES[role][i], (struct field_meaning){.role = role, .rank = i});
    for (size_t row = 0; row < G_N_ELEMENTS(HEADER_NAMES); row++)
        for (size_t i = 1; HEADER_NAMES[row][i]; i++)
            add_name(
                table, HEADER_NAMES[row][i],
                (struct field_meaning){.role = ROLE_NONE, .header = span_of(HEADER_NAMES[row][0])});
    return table;
}

static bool cut_prefix(struct span *name, struct span prefix) {
    bool fits = name->size > prefix.size && span_starts_nocase(*name, prefix);
    if (fits)
        *name = span_after(*name, prefix.size);
    return fits;
}

static bool cut_any_prefix(struct span *name, const struct span *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cut_prefix(name, prefixes[i]))
            return true;
    return false;
}

static struct field_meaning usual_meaning(struct span name) {
    static GOnce indexed = G_ONCE_INIT;
    cut_any_prefix(&name, WRAPPER_PREFIXES, G_N_ELEMENTS(WRAPPER_PREFIXES));
    char lowered[LONGEST_NAME + 1];
    for (size_t i = 0; i < name.size; i++)
        lowered[i] = ascii_lower(name.data[i]);
    lowered[name.size] = '\0';
    const struct field_meaning *known =
        g_hash_table_lookup(g_once(&indexed, index_names, NULL), lowered);
    struct field_meaning meaning = known ? *known : (struct field_meaning){.role = ROLE_NONE};
    struct span rest = name;
    meaning.is_percent_encoded = cut_prefix(&rest, SPAN("cs("));
    if (meaning.is_percent_encoded)
        meaning.header = span_before(rest, ')');
    else if (cut_prefix(&rest, SPAN("cookie_")))
        meaning.cookie = rest;
    /* Traefik has request_Referer, where nginx has request_time. */
    else if (cut_any_prefix(&rest, HEADER_PREFIXES, G_N_ELEMENTS(HEADER_PREFIXES)) ||
             (cut_prefix(&rest, SPAN("request_")) && g_ascii_isupper(*rest.data)))
        meaning.header = rest;
    return meaning;
}

static enum field_role role_of_option(struct span what) {
    for (enum field_role role = 0; role < G_N_ELEMENTS(OPTION_NAMES); role++)
        if (span_equal(what, span_of(OPTION_NAMES[role])))
            return role;
    return ROLE_NONE;
}

struct field_meaning meaning_of_name(struct span name, const char *const *options) {
    if (name.size > LONGEST_NAME)
        return (struct field_meaning){.role = ROLE_NONE};
    struct field_meaning meaning = usual_meaning(name);
    enum field_role given_role = ROLE_NONE;
    for (; options && *options; options++) {
        struct span named = span_of(*options);
        struct span what = span_cut(&named, '=');
        enum field_role role = role_of_option(what);
        struct span rest = name;
        if (role == meaning.role)
            meaning.role = ROLE_NONE;
        if (span_equal(named, name) && cut_prefix(&what, SPAN("header:")))
            meaning.header = what;
        else if (span_equal(named, name) && role != ROLE_NONE)
            given_role = role;
        else if (span_equal(what, SPAN("headers")) && cut_prefix(&rest, named) &&
                 cut_prefix(&rest, SPAN(".")))
            meaning.header = rest;
    }
    meaning.role = given_role == ROLE_NONE ? meaning.role : given_role;
    return meaning;
}

bool field_option_is_valid(const char *option) {
    struct span name = span_of(option);
    struct span what = span_cut(&name, '=');
    bool is_known = role_of_option(what) != ROLE_NONE || span_equal(what, SPAN("headers")) ||
                    (cut_prefix(&what, SPAN("header:")) && is_header_name(what));
    return is_known && name.size > 0;
}
