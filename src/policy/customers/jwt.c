#include "policy/customers/jwt.h"

#include <math.h>
#include <sodium.h>

#include "config/units.h"
#include "policy/customers/claims.h"
#include "text/address.h"

/* As large as a request's head, so that no token is too large here but not for the application. */
#define MAX_TOKEN_SIZE 65536
#define CACHE_TOKENS 8192
#define CACHE_BYTES ((size_t)4 << 20)

struct cached_token {
    uint64_t digest[2]; /* a keyed hash, so nobody can forge a token that collides */
    json_t *claims;
    size_t size;
    GList link;
};

struct jwt_cache {
    GHashTable *by_digest;
    GQueue by_use; /* the most recently used token first */
    size_t bytes;
};

static bool is_loopback(const char *host) {
    struct address address;
    if (!address_parse(span_of(host), &address))
        return g_ascii_strcasecmp(host, "localhost") == 0;
    union endpoint endpoint = endpoint_of(address, 0);
    return endpoint_is_local(&endpoint);
}

static void read_keys_url(struct reader *reader, const struct node *section,
                          struct jwt_settings *settings) {
    const struct node *node = node_get(section, "keys_url");
    settings->keys_url = read_text(reader, node);
    settings->keys_ca = read_input_path(reader, node_get(section, "keys_ca"));
    if (!node && settings->keys_ca)
        reader_fail(reader, node_get(section, "keys_ca"), "'keys_ca' needs 'keys_url'");
    if (!node || !settings->keys_url)
        return;
    settings->keys_url_position = node->position;
    g_autoptr(GUri) uri = g_uri_parse(settings->keys_url, G_URI_FLAGS_ENCODED, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    if (!host || !*host || !g_strv_contains(WORDS("http", "https"), g_uri_get_scheme(uri)) ||
        g_uri_get_userinfo(uri) || strpbrk(settings->keys_url, " \t\r\n")) {
        reader_fail(reader, node, "'keys_url' is a URL such as https://id.example/jwks.json");
        return;
    }
    settings->keys_url_is_local = is_loopback(host);
    if (!settings->keys_url_is_local && strcmp(g_uri_get_scheme(uri), "https") != 0)
        reader_fail(reader, node, "beyond loopback, 'keys_url' needs https");
    /* A provider signs all its tenants' tokens, for all their applications, with the same keys. */
    if (!node_get(section, "issuer") || node_list_size(node_get(section, "audience")) == 0)
        reader_fail(reader, node,
                    "'keys_url' needs 'issuer' and 'audience', or a token for another application "
                    "could name any customer");
}

struct jwt_settings *jwt_read(struct reader *reader, const struct node *node) {
    if (!node)
        return NULL;
    read_map(reader, node,
             WORDS("keys_file", "keys_url", "keys_ca", "issuer", "audience", "customer_claim",
                   "plan_claim", "leeway"));
    struct jwt_settings *settings = ARENA_NEW(reader->arena, struct jwt_settings, 1);
    if (!node_get(node, "keys_file") && !node_get(node, "keys_url"))
        reader_fail(reader, node, "jwt needs 'keys_file' or 'keys_url'");
    settings->keys = jwks_read(reader, node_get(node, "keys_file"));
    read_keys_url(reader, node, settings);
    settings->issuer = read_text(reader, node_get(node, "issuer"));
    settings->audiences = read_words(reader, node_get(node, "audience"));
    const char *customer_claim = read_text(reader, node_get(node, "customer_claim"));
    const char *plan_claim = read_text(reader, node_get(node, "plan_claim"));
    settings->customer_claim = customer_claim ? customer_claim : "sub";
    settings->plan_claim = plan_claim;
    settings->leeway_us = read_duration(reader, node_get(node, "leeway"), 0);
    randombytes_buf(settings->cache_key, sizeof settings->cache_key);
    return settings;
}

static json_t *decode_object(struct span text) {
    g_autoptr(GBytes) bytes = base64url_decode(text);
    size_t size = g_bytes_get_size(bytes);
    return size > 0 ? claims_parse((struct span){g_bytes_get_data(bytes, NULL), size}) : NULL;
}

static enum token_fault check_signature(struct signing_keys keys, const json_t *header,
                                        struct span message, struct span signature_text) {
    const char *algorithm = json_string_value(json_object_get(header, "alg"));
    const char *id = json_string_value(json_object_get(header, "kid"));
    /* `crit` lists extensions that a verifier must understand, and Lifeguard supports none. */
    if (!algorithm || json_object_get(header, "crit"))
        return TOKEN_MALFORMED;
    g_autoptr(GBytes) signature = base64url_decode(signature_text);
    enum token_fault fault = TOKEN_UNKNOWN_KEY;
    for (size_t i = 0; i < keys.count && fault != TOKEN_VALID; i++)
        if (signing_key_fits(&keys.items[i], algorithm, id))
            fault = signing_key_verifies(&keys.items[i], message, signature) ? TOKEN_VALID
                                                                             : TOKEN_BAD_SIGNATURE;
    return fault;
}

static enum token_fault check_by_published(struct published_keys *published, const json_t *header,
                                           struct span message, struct span signature_text) {
    pthread_rwlock_rdlock(&published->lock);
    enum token_fault fault = check_signature(published->keys, header, message, signature_text);
    pthread_rwlock_unlock(&published->lock);
    /* Without a `kid`, a new key shows only as a wrong signature. */
    if (fault == TOKEN_UNKNOWN_KEY ||
        (fault == TOKEN_BAD_SIGNATURE && !json_object_get(header, "kid")))
        published->has_seen_unknown_key = true;
    return fault;
}

static bool names_an_audience(const json_t *claim, struct words audiences) {
    for (size_t i = 0; i < (json_is_array(claim) ? json_array_size(claim) : 1); i++) {
        const char *name =
            json_string_value(json_is_array(claim) ? json_array_get(claim, i) : claim);
        if (name && g_strv_contains(audiences.items, name))
            return true;
    }
    return false;
}

static enum token_fault check_issuer_and_audience(const struct jwt_settings *settings,
                                                  const json_t *claims) {
    const char *issuer = json_string_value(json_object_get(claims, "iss"));
    /* Amazon Cognito's access tokens have `client_id` in place of `aud`. */
    const json_t *audience = json_object_get(claims, "aud") ?: json_object_get(claims, "client_id");
    if (settings->issuer && g_strcmp0(issuer, settings->issuer) != 0)
        return TOKEN_WRONG_ISSUER;
    return settings->audiences.count == 0 || names_an_audience(audience, settings->audiences)
               ? TOKEN_VALID
               : TOKEN_WRONG_AUDIENCE;
}

/*
 * Checks the issuer, audience and signature, and returns the claims or NULL. `exp` and `nbf` are
 * left to check_times(), because this result is cached.
 */
static json_t *verify(const struct jwt_settings *settings, struct span token,
                      enum token_fault *fault) {
    struct span rest = token;
    struct span header_text = span_cut(&rest, '.');
    struct span claims_text = span_cut(&rest, '.');
    struct span message = span_first(token, header_text.size + 1 + claims_text.size);
    json_auto_t *header = decode_object(header_text);
    json_auto_t *claims = header ? decode_object(claims_text) : NULL;
    *fault = claims ? check_issuer_and_audience(settings, claims) : TOKEN_MALFORMED;
    if (*fault != TOKEN_VALID)
        return NULL;
    *fault = check_signature(settings->keys, header, message, rest);
    if (*fault != TOKEN_VALID && settings->published)
        *fault = check_by_published(settings->published, header, message, rest);
    return *fault == TOKEN_VALID ? json_incref(claims) : NULL;
}

/* PyJWT accepts a time that is written as a string. The result is NaN if the claim is no time. */
static double seconds_of(const json_t *claims, const char *name, double if_absent) {
    const json_t *claim = json_object_get(claims, name);
    if (!claim || json_is_null(claim))
        return if_absent;
    if (!json_is_string(claim))
        return json_is_number(claim) ? json_number_value(claim) : NAN;
    char *end;
    double seconds = g_ascii_strtod(json_string_value(claim), &end);
    return *end || end == json_string_value(claim) ? NAN : seconds;
}

static enum token_fault check_times(const json_t *claims, int64_t wall_us, int64_t leeway_us) {
    double expires = seconds_of(claims, "exp", INFINITY);
    double begins = seconds_of(claims, "nbf", 0);
    if (isnan(expires) || isnan(begins))
        return TOKEN_MALFORMED;
    if ((double)(wall_us - leeway_us) / G_USEC_PER_SEC >= expires)
        return TOKEN_EXPIRED;
    return (double)(wall_us + leeway_us) / G_USEC_PER_SEC < begins ? TOKEN_NOT_YET_VALID
                                                                   : TOKEN_VALID;
}

static guint digest_hash(gconstpointer digest) {
    return (guint)((const uint64_t *)digest)[0];
}

static gboolean digest_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, 2 * sizeof(uint64_t)) == 0;
}

static void evict_least_recent(struct jwt_cache *cache) {
    struct cached_token *cached = g_queue_pop_tail_link(&cache->by_use)->data;
    g_hash_table_remove(cache->by_digest, cached->digest);
    cache->bytes -= cached->size;
    json_decref(cached->claims);
    g_free(cached);
}

static struct cached_token *cache_insert(struct jwt_cache *cache, const uint64_t *digest,
                                         json_t *claims, size_t size) {
    while (cache->by_use.length >= CACHE_TOKENS || cache->bytes + size > CACHE_BYTES)
        evict_least_recent(cache);
    struct cached_token *cached = g_new(struct cached_token, 1);
    *cached = (struct cached_token){{digest[0], digest[1]}, claims, size, {.data = cached}};
    g_hash_table_insert(cache->by_digest, cached->digest, cached);
    cache->bytes += size;
    return cached;
}

const json_t *jwt_claims(const struct jwt_settings *settings, struct jwt_cache **cache,
                         struct span token, int64_t wall_us, enum token_fault *fault) {
    *fault = TOKEN_MALFORMED;
    if (token.size > MAX_TOKEN_SIZE)
        return NULL;
    if (!*cache) {
        *cache = g_new0(struct jwt_cache, 1);
        (*cache)->by_digest = g_hash_table_new(digest_hash, digest_equal);
    }
    uint64_t digest[2];
    crypto_shorthash_siphashx24((unsigned char *)digest, (const unsigned char *)token.data,
                                token.size, settings->cache_key);
    /* A token whose key has been withdrawn must not live on in the cache. */
    digest[1] += settings->published ? settings->published->version : 0;
    struct cached_token *cached = g_hash_table_lookup((*cache)->by_digest, digest);
    if (cached) {
        g_queue_unlink(&(*cache)->by_use, &cached->link);
    } else {
        json_t *claims = verify(settings, token, fault);
        if (!claims)
            return NULL;
        cached = cache_insert(*cache, digest, claims, token.size);
    }
    g_queue_push_head_link(&(*cache)->by_use, &cached->link);
    *fault = check_times(cached->claims, wall_us, settings->leeway_us);
    return *fault == TOKEN_VALID ? cached->claims : NULL;
}

void jwt_cache_free(struct jwt_cache *cache) {
    if (!cache)
        return;
    while (cache->by_use.length > 0)
        evict_least_recent(cache);
    g_hash_table_unref(cache->by_digest);
    g_free(cache);
}

void jwt_add_claim_text(struct buffer *out, const json_t *claim) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (json_is_string(claim)) {
        buffer_add_text(out, json_string_value(claim));
    } else if (json_is_integer(claim)) {
        g_snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(claim));
        buffer_add_text(out, digits);
    } else if (json_is_real(claim)) {
        buffer_add_text(out, g_ascii_dtostr(digits, sizeof digits, json_real_value(claim)));
    } else if (json_is_boolean(claim)) {
        buffer_add_text(out, json_is_true(claim) ? "true" : "false");
    }
}
