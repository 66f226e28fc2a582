#include "server/deployment.h"

#include "net/tls.h"

static bool has_secure_upstream(const struct gateway_settings *gateway) {
    for (size_t i = 0; i < gateway->route_count; i++)
        if (gateway->routes[i].upstream->uses_tls)
            return true;
    return false;
}

static bool load_certificates(struct deployment *deployment, GPtrArray *errors) {
    const struct gateway_settings *gateway = deployment->policy->settings.gateway;
    if (!gateway)
        return true;
    const struct tls_settings *tls = &gateway->listener.tls;
    g_autofree char *error = NULL;
    if (tls->certificate)
        deployment->gateway_tls =
            tls_server_context(tls->certificate, tls->key, tls->client_ca, &error);
    if (error) {
        g_ptr_array_add(errors, place_message(tls->place, error));
        return false;
    }
    if (has_secure_upstream(gateway))
        deployment->upstream_tls = tls_client_context(gateway->upstream_ca, &error);
    if (error)
        g_ptr_array_add(errors, place_message(gateway->upstream_ca_place, error));
    return !error;
}

struct deployment *deployment_new(struct policy *policy, GPtrArray *errors) {
    if (!policy)
        return NULL;
    struct deployment *deployment = g_new0(struct deployment, 1);
    deployment->policy = policy;
    if (load_certificates(deployment, errors))
        return deployment;
    deployment_free(deployment);
    return NULL;
}

static SSL_CTX *share(SSL_CTX *context) {
    return context && SSL_CTX_up_ref(context) ? context : NULL;
}

struct deployment *deployment_copy(const struct deployment *deployment) {
    struct deployment copy = {policy_ref(deployment->policy), share(deployment->gateway_tls),
                              share(deployment->upstream_tls)};
    return g_memdup2(&copy, sizeof copy);
}

void deployment_free(struct deployment *deployment) {
    if (!deployment)
        return;
    SSL_CTX_free(deployment->gateway_tls);
    SSL_CTX_free(deployment->upstream_tls);
    policy_unref(deployment->policy);
    g_free(deployment);
}
