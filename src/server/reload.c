#include "server/reload.h"

#include <malloc.h>

#include "base/log.h"

void reloader_begin(struct reloader *reloader, struct deployment *deployment) {
    const struct settings *settings = &deployment->policy->settings;
    reloader->current = deployment;
    reloader->listen = settings->gateway->listener.endpoint;
    reloader->threads = settings->threads;
    reloader->memory = settings->store.memory;
    reloader->state_file = g_strdup(settings->store.state_file);
    /* A large file's tree is freed by now, but malloc would keep the pages. */
    malloc_trim(0);
}

void reloader_end(struct reloader *reloader) {
    reloader_tidy(reloader);
    deployment_free(reloader->current);
    inputs_clear(&reloader->inputs);
    g_free(reloader->state_file);
}

static void name_what_needs_restart(const struct reloader *reloader,
                                    const struct settings *settings) {
    const struct {
        const char *name;
        bool differs;
    } fixed[] = {
        {"gateway.listen",
         strcmp(endpoint_format(&reloader->listen).text,
                endpoint_format(&settings->gateway->listener.endpoint).text) != 0},
        {"threads", reloader->threads != settings->threads},
        {"store.memory", reloader->memory != settings->store.memory},
        {"store.state_file", g_strcmp0(reloader->state_file, settings->store.state_file) != 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (fixed[i].differs)
            log_line("warning: the change to %s needs a restart; until then the old value holds",
                     fixed[i].name);
}

static struct deployment *load(struct reloader *reloader) {
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    inputs_clear(&reloader->inputs);
    struct deployment *deployment =
        deployment_new(policy_load(reloader->path, errors, &reloader->inputs), errors);
    for (guint i = 0; i < errors->len; i++)
        log_line("%s", (char *)errors->pdata[i]);
    if (deployment && !deployment->policy->settings.gateway) {
        log_line("%s: removing the 'gateway' section needs a restart", reloader->path);
        deployment_free(g_steal_pointer(&deployment));
    }
    return deployment;
}

void reload(struct reloader *reloader, struct crew *crew) {
    if (!reloader->path) {
        log_line("nothing to reload: the policy came from flags");
        return;
    }
    struct deployment *deployment = load(reloader);
    if (!deployment) {
        log_line("reload failed; the old policy goes on running");
        return;
    }
    crew_configure(crew, deployment);
    reloader->retired = g_slist_prepend(reloader->retired, policy_ref(reloader->current->policy));
    deployment_free(reloader->current);
    reloader->current = deployment;
    const struct policy *policy = deployment->policy;
    name_what_needs_restart(reloader, &policy->settings);
    log_line("reloaded %s (rules: %zu, customers: %s)", reloader->path, policy->rule_count,
             number_phrase(g_hash_table_size(policy->customers.by_name)).text);
    reloader_tidy(reloader);
}

bool reloader_sees_change(struct reloader *reloader) {
    uint64_t stamp = inputs_stamp_now(&reloader->inputs);
    bool has_settled = stamp == reloader->pending_stamp;
    reloader->pending_stamp = stamp;
    return has_settled && stamp != reloader->inputs.stamp;
}

void reloader_tidy(struct reloader *reloader) {
    for (GSList **link = &reloader->retired; *link;) {
        struct policy *policy = (*link)->data;
        if (policy->references > 1) {
            link = &(*link)->next;
            continue;
        }
        policy_unref(policy);
        *link = g_slist_delete_link(*link, *link);
        malloc_trim(0);
    }
}
