/*
 * Fuzzes the JSON API and forward auth. An input that begins with { is posted as the body to
 * several routes. Any other input is sent as raw HTTP.
 */
#include "doors/api/api.h"

#include "doors/api/plain_check.h"
#include "engine/json.h"
#include "support.h"

static void compare_with_jansson(struct span body) {
    struct plain_check plain;
    if (!plain_check_read(body, &plain))
        return;
    json_auto_t *root = json_loadb(body.data, body.size, JSON_REJECT_DUPLICATES, NULL);
    const json_t *cost = json_object_get(root, "cost");
    g_assert_true(json_object_size(root) == (cost ? 3 : 2));
    g_assert_true(span_equal(plain.rule, json_span(json_object_get(root, "rule"))));
    g_assert_true(span_equal(plain.key, json_span(json_object_get(root, "key"))));
    g_assert_true(plain.cost == (cost ? (uint64_t)json_integer_value(cost) : RULES_OWN_COST));
}

void fuzz(struct span input) {
    if (!span_starts_nocase(input, SPAN("{"))) {
        converse(&API_DOOR, input);
        return;
    }
    compare_with_jansson(input);
    g_autoptr(GString) requests = g_string_new(NULL);
    const char *const *paths =
        WORDS("v1/check", "v1/charge", "v1/refund", "v1/release", "v1/renew", "v1/reset", "json");
    for (; *paths; paths++) {
        g_string_append_printf(requests,
                               "POST /%s HTTP/1.1\r\nHost: a\r\nContent-Length: %zu\r\n\r\n",
                               *paths, input.size);
        g_string_append_len(requests, input.data, (gssize)input.size);
    }
    converse(&API_DOOR, (struct span){requests->str, requests->len});
}
