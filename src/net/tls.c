#include "net/tls.h"

#include <glib.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdbool.h>

static SSL_CTX *new_context(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /*
     * Many peers close without a TLS close_notify. That is accepted, because HTTP's own framing
     * reveals a truncated message.
     */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static SSL_CTX *fail(SSL_CTX *context, const char *what, const char *path, char **error) {
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    *error = g_strdup_printf("cannot use %s as %s: %s", path, what, reason ? reason : "not valid");
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

SSL_CTX *tls_use_certificate(SSL_CTX *context, const char *certificate, const char *key,
                             char **error) {
    /* Without this empty passphrase, OpenSSL would prompt on the terminal for an encrypted key. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return fail(context, "a PEM certificate", certificate, error);
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return fail(context, "the certificate's unencrypted PEM key", key, error);
    return context;
}

/*
 * OpenSSL parses a certificate's extensions at its first use, on whichever thread that is. Doing it
 * now leaves nothing to write once threads share the context, which ThreadSanitizer can then check.
 */
static bool load_authorities(SSL_CTX *context, const char *path) {
    if (SSL_CTX_load_verify_file(context, path) != 1)
        return false;
    STACK_OF(X509) *certificates = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
    for (int i = 0; i < sk_X509_num(certificates); i++)
        X509_check_purpose(sk_X509_value(certificates, i), -1, 0);
    sk_X509_pop_free(certificates, X509_free);
    return true;
}

SSL_CTX *tls_server_context(const char *certificate, const char *key, const char *client_ca,
                            char **error) {
    SSL_CTX *context = new_context(TLS_server_method());
    if (!tls_use_certificate(context, certificate, key, error))
        return NULL;
    if (client_ca) {
        if (!load_authorities(context, client_ca))
            return fail(context, "PEM certificates", client_ca, error);
        SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(client_ca));
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        /* Without this, a client that presents a certificate cannot resume its TLS session. */
        SSL_CTX_set_session_id_context(context, (const unsigned char *)"lifeguard", 9);
    }
    ERR_clear_error();
    return context;
}

/* ALPN's lists give each protocol's length and then its name. */
static const unsigned char HTTP1_ONLY[] = "\10http/1.1";
static const unsigned char HTTP2_ONLY[] = "\2h2";
static const unsigned char HTTP2_FIRST[] = "\2h2\10http/1.1";

/* A client may end an HTTP/2 connection that has any other cipher (RFC 9113, 9.2.2). */
static bool suits_http2(const SSL_CIPHER *cipher) {
    return cipher && SSL_CIPHER_is_aead(cipher) && SSL_CIPHER_get_kx_nid(cipher) != NID_kx_rsa;
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *own) {
    if (own == HTTP2_FIRST && !suits_http2(SSL_get_pending_cipher(tls)))
        own = (void *)HTTP1_ONLY;
    if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, own, (unsigned)strlen(own),
                              offered, offered_size) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    return own == HTTP2_ONLY ? SSL_TLSEXT_ERR_ALERT_FATAL : SSL_TLSEXT_ERR_NOACK;
}

void tls_require_http2(SSL_CTX *context) {
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, (void *)HTTP2_ONLY);
}

void tls_offer_http2(SSL_CTX *context) {
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, (void *)HTTP2_FIRST);
}

void tls_ask_for_http2(SSL *tls) {
    SSL_set_alpn_protos(tls, HTTP2_ONLY, sizeof HTTP2_ONLY - 1);
}

SSL_CTX *tls_client_context(const char *extra_ca, char **error) {
    SSL_CTX *context = new_context(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(context);
    if (extra_ca && !load_authorities(context, extra_ca))
        return fail(context, "PEM certificates", extra_ca, error);
    ERR_clear_error();
    return context;
}

SSL *tls_accept(SSL_CTX *context) {
    SSL *tls = SSL_new(context);
    if (tls)
        SSL_set_accept_state(tls);
    return tls;
}

SSL *tls_connect(SSL_CTX *context, const char *host) {
    SSL *tls = SSL_new(context);
    if (!tls || SSL_set1_host(tls, host) != 1 ||
        (!g_hostname_is_ip_address(host) && SSL_set_tlsext_host_name(tls, host) != 1)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls);
    return tls;
}
