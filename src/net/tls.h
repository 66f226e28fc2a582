/* TLS contexts. On failure each returns NULL and sets `error` to a message to free. */
#pragma once

#include <openssl/ssl.h>

/* With `client_ca`, every client must show a certificate that it has signed. */
SSL_CTX *tls_server_context(const char *certificate, const char *key, const char *client_ca,
                            char **error);

/* Makes a server's context agree to HTTP/2 and nothing else, as gRPC's clients demand. */
void tls_speak_http2(SSL_CTX *context);

/* Trusts the system's authorities, and those in `extra_ca` if it is given. */
SSL_CTX *tls_client_context(const char *extra_ca, char **error);

/* Has the context show this certificate. On failure it frees the context. */
SSL_CTX *tls_show_certificate(SSL_CTX *context, const char *certificate, const char *key,
                              char **error);

SSL *tls_accept(SSL_CTX *context);
/* Sends `host` as SNI and demands it of the certificate. */
SSL *tls_connect(SSL_CTX *context, const char *host);
