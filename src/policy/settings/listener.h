/* The settings that every listener has: its address, its certificate and its token. */
#pragma once

#include "config/reader.h"
#include "text/address.h"

#define TOKEN_DIGEST_SIZE 32

struct certificate_files {
    const char *certificate;
    const char *key;
    struct position position;
};

struct tls_settings {
    struct certificate_files *certificates; /* the first is the default */
    size_t count;                           /* 0 if the listener does not use TLS */
    const char *client_ca;
};

struct listener_settings {
    union endpoint endpoint;
    struct tls_settings tls;
    bool uses_proxy_protocol;
    bool has_token;
    unsigned char token_digest[TOKEN_DIGEST_SIZE];
    struct position position;
};

/* Reads a listener's section, in which only `keys` are allowed. Returns NULL if `node` is NULL. */
const struct listener_settings *listener_read(struct reader *reader, const struct node *node,
                                              const char *default_port, const char *const *keys);

/* Reads an address to listen on. `fallback` is the text to use if the node is NULL. */
void read_endpoint(struct reader *reader, const struct node *node, const char *fallback,
                   union endpoint *endpoint);

/* Compares the token in constant time. A listener with no token accepts any. */
bool listener_accepts_token(const struct listener_settings *listener, struct span token);

/* Hashes the token into `digest`, which has TOKEN_DIGEST_SIZE bytes. */
void digest_token(struct span token, unsigned char *digest);
