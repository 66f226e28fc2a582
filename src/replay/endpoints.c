#include "replay/endpoints.h"

#include "config/reader.h"
#include "replay/id_table.h"

#define MAX_ENDPOINTS 20000
#define MAX_ENDPOINT_PATH 200

bool is_asset(struct span path) {
    const char *const *endings = WORDS(
        ".css", ".js", ".mjs", ".map", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg",
        ".ico", ".xbm", ".woff", ".woff2", ".ttf", ".otf", ".eot", ".mp4", ".webm", ".ts", ".m4s");
    size_t tail = MIN(path.size, strlen(".woff2"));
    const char *dot = memrchr(path.data + path.size - tail, '.', tail);
    while (dot && *endings &&
           !span_equal_nocase(span_after(path, (size_t)(dot - path.data)), span_of(*endings)))
        endings++;
    return dot && *endings;
}

/* Whether a path segment looks like an ID: a number, a UUID or a long digest. */
static bool is_identifier(struct span segment) {
    size_t digits = 0;
    size_t hex = 0;
    for (size_t i = 0; i < segment.size; i++) {
        digits += g_ascii_isdigit(segment.data[i]);
        hex += g_ascii_isxdigit(segment.data[i]) || segment.data[i] == '-';
    }
    return digits == segment.size ||
           (digits > 0 && (segment.size >= 24 || (hex == segment.size && hex >= 8)));
}

/*
 * Sets `name` to the request's method and path, with * in place of each segment that is an ID.
 * Returns false if the request should not get a rule of its own, as with a rare method or a very
 * long path.
 */
static bool name_endpoint(GString *name, const struct request *request, struct span reading) {
    const char *const *methods = WORDS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE");
    if (request->target.data[0] != '/' || reading.size > MAX_ENDPOINT_PATH ||
        !g_strv_contains(methods, request->method.data))
        return false;
    g_string_assign(name, strcmp(request->method.data, "HEAD") == 0 ? "GET" : request->method.data);
    g_string_append(name, reading.size > 0 ? " " : " /");
    for (span_cut(&reading, '/'); reading.size > 0;) {
        struct span segment = span_cut(&reading, '/');
        if (span_equal(segment, SPAN(".")) || span_equal(segment, SPAN("..")))
            return false;
        bool is_id = is_identifier(segment);
        g_string_append(name, is_id ? "/*" : "/");
        for (size_t i = is_id ? segment.size : 0; i < segment.size; i++) {
            char c = segment.data[i];
            if (g_ascii_isalnum(c) || span_has(SPAN("-._~%"), c))
                g_string_append_c(name, c);
            else
                g_string_append_printf(name, "%%%02X", (unsigned char)c);
        }
    }
    return true;
}

GHashTable *endpoints_new(void) {
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

/*
 * Evicts half of the endpoints or more. Those with the fewest requests per client go first, because
 * a flood is many requests from each of a few clients.
 */
static void evict_endpoints(GHashTable *endpoints) {
    for (uint64_t requests_per_client = 1; g_hash_table_size(endpoints) > MAX_ENDPOINTS / 2;
         requests_per_client *= 2) {
        GHashTableIter iterator;
        g_hash_table_iter_init(&iterator, endpoints);
        for (struct endpoint_traffic *endpoint;
             g_hash_table_iter_next(&iterator, (gpointer *)&endpoint, NULL);)
            if (endpoint->requests <= requests_per_client * MAX(endpoint->clients, 1))
                g_hash_table_iter_remove(&iterator);
    }
}

struct endpoint_traffic *endpoint_of_request(GHashTable *endpoints, const struct request *request,
                                             struct span reading, GString *name) {
    if (!name_endpoint(name, request, reading))
        return NULL;
    uint64_t id = id_of((struct span){name->str, name->len});
    struct endpoint_traffic *endpoint = g_hash_table_lookup(endpoints, &id);
    if (endpoint)
        return endpoint;
    if (g_hash_table_size(endpoints) >= MAX_ENDPOINTS)
        evict_endpoints(endpoints);
    endpoint = g_malloc0(sizeof *endpoint + name->len + 1);
    endpoint->id = id;
    memcpy(endpoint->name, name->str, name->len);
    g_hash_table_add(endpoints, endpoint);
    return endpoint;
}
