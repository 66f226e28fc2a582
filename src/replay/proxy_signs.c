#include "replay/proxy_signs.h"

#include "policy/rules/ranges.h"
#include "replay/id_table.h"
#include "replay/report_json.h"

#define ENOUGH_REQUESTS 1000
/* After this many requests, only a sample is examined, to save time. */
#define ALL_EXAMINED 100000
#define ONE_EXAMINED_IN 17

void proxy_signs_begin(struct proxy_signs *signs) {
    struct arena *arena = arena_new();
    *signs = (struct proxy_signs){.arena = arena,
                                  .private = ranges_named(arena, "private"),
                                  .cloudflare = ranges_named(arena, "cloudflare")};
}

static void count_client(struct proxy_signs *signs, const struct facts *facts) {
    struct span name = facts->request->logged->peer_name;
    const struct address *address = &facts->identity.address;
    uint64_t id =
        id_of(name.size > 0 ? name : (struct span){(const char *)address, sizeof *address});
    for (size_t i = 0; i < signs->client_count; i++)
        if (signs->first_clients[i] == id)
            return;
    signs->first_clients[signs->client_count++] = id;
}

/* If the header has the logged address, the server has already taken it from there. */
static bool names_another_client(const struct request *request) {
    const struct header *forwarded_for = headers_find(request->headers, FORWARDED_FOR);
    for (struct span rest = forwarded_for ? forwarded_for->value : SPAN(""); rest.size > 0;) {
        struct address address;
        if (address_parse(span_trim(span_cut(&rest, ',')), &address) &&
            memcmp(&address, &request->peer, sizeof address) == 0)
            return false;
    }
    return forwarded_for && forwarded_for->value.size > 0;
}

void proxy_signs_add(struct proxy_signs *signs, const struct facts *facts) {
    if (signs->client_count <= FEW_ADDRESSES)
        count_client(signs, facts);
    if (++signs->requests > ALL_EXAMINED && signs->requests % ONE_EXAMINED_IN != 0)
        return;
    uint64_t weight = signs->requests > ALL_EXAMINED ? ONE_EXAMINED_IN : 1;
    const struct identity *identity = &facts->identity;
    signs->examined += weight;
    signs->from_private += weight * ranges_contain(signs->private, identity->address);
    signs->from_cloudflare += weight * ranges_contain(signs->cloudflare, identity->address);
    signs->forwarded +=
        weight * (names_another_client(facts->request) &&
                  !request_peer_is_trusted(facts->request, identity->settings->trusted_proxies));
}

void proxy_signs_warn(const struct proxy_signs *signs, json_t *warnings) {
    bool has_few = signs->client_count <= FEW_ADDRESSES && signs->requests >= ENOUGH_REQUESTS;
    const struct {
        uint64_t requests;
        const char *what;
    } kinds[] = {{signs->forwarded, "carry X-Forwarded-For"},
                 {signs->from_cloudflare, "come from Cloudflare's network"},
                 {signs->from_private, "come from private or loopback addresses"},
                 {has_few ? signs->examined : 0, "come from five addresses or fewer"}};
    for (size_t i = 0; signs->examined > 0 && i < G_N_ELEMENTS(kinds); i++) {
        if (kinds[i].requests * 3 < signs->examined)
            continue;
        add_sentence(
            warnings,
            "The addresses look like a proxy's: %s of the requests %s. Many visitors would "
            "then share one counter. %s the proxy with --trusted-proxies, or in the "
            "policy's trusted_proxies.",
            share_phrase(kinds[i].requests, signs->examined).text, kinds[i].what,
            i == 0 ? "Name" : "Log X-Forwarded-For, and name");
        return;
    }
}

void proxy_signs_clear(struct proxy_signs *signs) {
    arena_free(signs->arena);
}
