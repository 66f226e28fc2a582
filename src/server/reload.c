#include "server/reload.h"

#include <malloc.h>

#include "base/log.h"
#include "policy/lint.h"

static struct address_text listen_address(const struct settings *settings, enum door_kind kind) {
    return settings->listeners[kind] ? endpoint_format(&settings->listeners[kind]->endpoint)
                                     : (struct address_text){""};
}

static void warn_of_risks(const struct policy *policy) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    policy_lint_listeners(policy, warnings);
    for (guint i = 0; i < warnings->len; i++)
        log_line("%s", (char *)warnings->pdata[i]);
    for (size_t i = 0; policy->settings.listeners[DOOR_API] && i < policy->rule_count; i++)
        if (policy->rules[i].needs_gateway)
            log_line("forward auth skips rule '%s', which needs the body or the response",
                     policy->rules[i].name);
}

void reloader_begin(struct reloader *reloader, struct deployment *deployment) {
    const struct settings *settings = &deployment->policy->settings;
    reloader->current = deployment;
    warn_of_risks(deployment->policy);
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        reloader->listen[kind] = listen_address(settings, kind);
    reloader->threads = settings->threads;
    reloader->memory = settings->store.memory;
    reloader->state_file = g_strdup(settings->store.state_file);
    reloader->redis = redis_settings_ref(settings->store.redis);
    memcpy(reloader->secret, settings->store.secret, sizeof reloader->secret);
    /* A large file's tree is freed by now, but malloc would keep the pages. */
    malloc_trim(0);
}

void reloader_end(struct reloader *reloader) {
    reloader_tidy(reloader);
    deployment_free(reloader->current);
    inputs_clear(&reloader->inputs);
    g_free(reloader->state_file);
    redis_settings_unref(reloader->redis);
}

static void name_what_needs_restart(const struct reloader *reloader,
                                    const struct settings *settings) {
    const struct {
        const char *name;
        bool differs;
    } fixed[] = {
        {"threads", reloader->threads != settings->threads},
        {"store.memory", reloader->memory != settings->store.memory},
        {"store.state_file", g_strcmp0(reloader->state_file, settings->store.state_file) != 0},
        {"store.redis", !redis_settings_equal(reloader->redis, settings->store.redis)},
        {"store.secret",
         memcmp(reloader->secret, settings->store.secret, sizeof reloader->secret) != 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (fixed[i].differs)
            log_line("warning: the change to %s needs a restart; until then the old value holds",
                     fixed[i].name);
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++)
        if (strcmp(reloader->listen[kind].text, listen_address(settings, kind).text) != 0)
            log_line(
                "warning: the change to %s.listen needs a restart; until then the old value holds",
                DOOR_NAMES[kind]);
}

static struct deployment *load(struct reloader *reloader) {
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    inputs_clear(&reloader->inputs);
    struct deployment *deployment =
        deployment_new(policy_load(reloader->path, errors, &reloader->inputs), errors);
    for (guint i = 0; i < errors->len; i++)
        log_line("%s", (char *)errors->pdata[i]);
    /* Its listener would go on without its token and certificate. */
    for (enum door_kind kind = 0; deployment && kind < DOOR_KINDS; kind++) {
        if (*reloader->listen[kind].text && !deployment->policy->settings.listeners[kind]) {
            log_line("%s: removing the '%s' section needs a restart", reloader->path,
                     DOOR_NAMES[kind]);
            deployment_free(g_steal_pointer(&deployment));
        }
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
    warn_of_risks(policy);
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
