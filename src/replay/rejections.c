#include "replay/rejections.h"

struct reason {
    struct request_error error;
    const struct rule *rule; /* may be NULL */
    uint64_t requests;
    struct client_list *clients;
};

struct rejections rejections_new(struct client_lists *lists) {
    return (struct rejections){lists, g_array_new(FALSE, FALSE, sizeof(struct reason))};
}

void rejections_clear(struct rejections *rejections) {
    g_array_unref(rejections->reasons);
}

static struct reason *find_reason(struct rejections *rejections, struct request_error error,
                                  const struct rule *rule) {
    GArray *reasons = rejections->reasons;
    for (guint i = 0; i < reasons->len; i++) {
        struct reason *reason = &g_array_index(reasons, struct reason, i);
        if (reason->rule == rule && strcmp(reason->error.message, error.message) == 0)
            return reason;
    }
    struct reason reason = {error, rule, 0, client_list_new(rejections->lists)};
    g_array_append_val(reasons, reason);
    return &g_array_index(reasons, struct reason, reasons->len - 1);
}

void rejections_add(struct rejections *rejections, struct simulation *simulation,
                    const struct log_entry *entry) {
    struct reason *reason =
        find_reason(rejections, simulation->error, simulation->admission.rejecting_rule);
    reason->requests++;
    client_count_refusal(
        client_list_get(reason->clients, simulation, client_of_entry(simulation, entry)),
        simulation->now_us);
}

json_t *rejections_json(const struct rejections *rejections, bool has_rows) {
    json_t *list = json_array();
    for (guint i = 0; i < rejections->reasons->len; i++) {
        const struct reason *reason = &g_array_index(rejections->reasons, struct reason, i);
        json_array_append_new(
            list, json_pack("{s:i,s:s,s:s,s:s?,s:I,s:I,s:o*}", "status", reason->error.status,
                            "error", reason->error.code, "message", reason->error.message, "rule",
                            reason->rule ? reason->rule->name : NULL, "requests",
                            (json_int_t)reason->requests, "client_count",
                            (json_int_t)client_list_total(reason->clients), "rows",
                            has_rows ? client_rows(client_list_sort(reason->clients), NULL, NULL)
                                     : NULL));
    }
    return list;
}
