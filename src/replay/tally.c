#include "replay/tally.h"

#include <inttypes.h>

#include "engine/named_check.h"
#include "engine/observe.h"
#include "policy/explain/describe.h"
#include "replay/report_json.h"
#include "replay/timeline.h"

#define BYTES_FOR_CLIENTS ((size_t)96 << 20)
#define MAX_LISTED_PER_RULE 10
#define MAX_LISTED_OVERALL 100
#define ALLOWED_SHIFT 32

struct tally *tally_new(const struct policy *policy, struct client_lists *lists,
                        bool measures_peaks) {
    struct tally *tally = g_new(struct tally, 1);
    *tally = (struct tally){.policy = policy,
                            .rules = g_new(struct rule_tally, policy->rule_count),
                            .peaks = measures_peaks ? peaks_new(policy) : NULL,
                            .budget = BYTES_FOR_CLIENTS};
    for (size_t i = 0; i < policy->rule_count; i++)
        tally->rules[i] = (struct rule_tally){.clients.budget = &tally->budget,
                                              .refused_clients = client_list_new(lists)};
    return tally;
}

void tally_free(struct tally *tally) {
    for (size_t i = 0; i < tally->policy->rule_count; i++)
        id_table_clear(&tally->rules[i].clients);
    peaks_free(tally->peaks);
    g_free(tally->rules);
    g_free(tally);
}

static void count_later(struct tally *tally, struct pending_count count) {
    struct pending_count *oldest = &tally->pending[tally->next_pending++ % PENDING_COUNTS];
    uint64_t *counts = oldest->clients ? id_table_add(oldest->clients, oldest->id) : NULL;
    if (counts)
        *counts += oldest->amount;
    *oldest = count;
    if (count.clients)
        id_table_prefetch(count.clients, count.id);
}

void tally_finish(struct tally *tally) {
    for (size_t i = 0; i < PENDING_COUNTS; i++)
        count_later(tally, (struct pending_count){0});
}

static void count_allowed(struct rule_tally *rule, int64_t delay_us) {
    rule->allowed++;
    rule->delayed += delay_us > 0;
    rule->delays_us += (double)delay_us;
    rule->longest_delay_us = MAX(rule->longest_delay_us, delay_us);
}

void tally_add(struct tally *tally, const struct simulation *simulation,
               const struct log_entry *entry) {
    const struct admission *admission = &simulation->admission;
    enum outcome outcome = admission_outcome(admission);
    if (simulation->error.status && admission->rejecting_rule)
        tally->rules[admission->rejecting_rule - tally->policy->rules].invalid++;
    for (size_t i = 0; i < admission->call.count; i++) {
        const struct check *check = &admission->call.checks[i];
        const struct rule *rule = admission->receipts[i].rule;
        size_t index = (size_t)(rule - tally->policy->rules);
        struct rule_tally *own = &tally->rules[index];
        struct keyed_client client = client_of_check(simulation, i);
        uint64_t id = id_of(client.bytes);
        enum result result = result_of(check, outcome);
        count_later(tally, (struct pending_count){
                               &own->clients, id,
                               1 + ((uint64_t)(result == RESULT_ALLOWED) << ALLOWED_SHIFT)});
        if (tally->peaks &&
            (!rule->counted_statuses || !entry->status || rule->counted_statuses[entry->status]))
            peaks_add(tally->peaks, index, id, *check, simulation->now_us);
        if (result == RESULT_ALLOWED) {
            count_allowed(own, check->verdict.delay_us);
        } else if (result == RESULT_NONE) {
            own->overruled++;
        } else {
            own->refused++;
            client_count_refusal(client_list_get(own->refused_clients, simulation, client),
                                 simulation->now_us);
        }
    }
}

static json_t *client_json(const struct tally *tally, size_t index,
                           const struct listed_client *client) {
    const struct rule *rule = &tally->policy->rules[index];
    uint64_t allowed = id_table_get(&tally->rules[index].clients, client->id) >> ALLOWED_SHIFT;
    bool is_known = id_is_in_sample(client->id, tally->rules[index].clients.halvings);
    return json_pack("{s:s,s:s,s:b,s:I,s:o?,s:o,s:o}", "rule", rule->name, "key", client->label,
                     "shadow", rule->shadow, "refused", (json_int_t)client->refused, "allowed",
                     is_known ? json_integer((json_int_t)allowed) : NULL, "first",
                     time_json(client->first_us), "last", time_json(client->last_us));
}

static json_t *most_refused(const struct tally *tally, size_t index) {
    const GPtrArray *clients = client_list_sort(tally->rules[index].refused_clients);
    json_t *list = json_array();
    for (guint i = 0; i < MIN(clients->len, MAX_LISTED_PER_RULE); i++)
        json_array_append_new(list, client_json(tally, index, clients->pdata[i]));
    return list;
}

static json_t *rule_json(const struct tally *tally, size_t index, const char *missing) {
    const struct rule *rule = &tally->policy->rules[index];
    const struct rule_tally *own = &tally->rules[index];
    uint64_t clients = id_table_total(&own->clients);
    uint64_t refused_clients = client_list_total(own->refused_clients);
    bool is_left_out = missing && !(clients && key_has(&rule->key, SOURCE_GIVEN));
    g_autofree char *limit = describe_allowance(rule, rule->allowance);
    g_autofree char *key = describe_key(&rule->key);
    json_t *row = json_pack(
        "{s:s,s:s,s:s,s:s,s:b,s:o?,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:o}", "name", rule->name, "limit",
        limit, "algorithm", describe_algorithm(rule), "key", key, "shadow", rule->shadow,
        "left_out",
        is_left_out ? json_sprintf("the log has no %s%s", missing,
                                   clients ? ", so only calls are counted" : "")
                    : NULL,
        "requests", (json_int_t)tally_requests(own), "allowed", (json_int_t)own->allowed, "refused",
        (json_int_t)own->refused, "overruled", (json_int_t)own->overruled, "invalid",
        (json_int_t)own->invalid, "clients", (json_int_t)MAX(clients, refused_clients),
        "refused_clients", (json_int_t)refused_clients, "most_refused", most_refused(tally, index));
    if (own->delayed > 0)
        json_object_set_new(
            row, "delays",
            json_pack(
                "{s:I,s:I,s:I}", "requests", (json_int_t)own->delayed, "mean_ms",
                (json_int_t)whole_milliseconds((int64_t)(own->delays_us / (double)own->delayed)),
                "longest_ms", (json_int_t)whole_milliseconds(own->longest_delay_us)));
    if (tally->peaks && clients > 0)
        json_object_set_new(row, "peaks", peaks_by_percent(tally->peaks, index));
    return row;
}

json_t *tally_rules_json(const struct tally *tally, const struct omissions *omissions) {
    json_t *list = json_array();
    for (size_t i = 0; i < tally->policy->rule_count; i++)
        json_array_append_new(list, rule_json(tally, i, omissions->for_rule[i]));
    return list;
}

/* It merges the rules' sorted lists. */
json_t *tally_clients_json(const struct tally *tally) {
    size_t count = tally->policy->rule_count;
    guint taken[MAX_RULES] = {0};
    for (size_t i = 0; i < count; i++)
        client_list_sort(tally->rules[i].refused_clients);
    json_t *list = json_array();
    while (json_array_size(list) < MAX_LISTED_OVERALL) {
        const struct listed_client *most = NULL;
        size_t rule = 0;
        for (size_t i = 0; i < count; i++) {
            const GPtrArray *clients = tally->rules[i].refused_clients->clients;
            const struct listed_client *next =
                taken[i] < clients->len ? clients->pdata[taken[i]] : NULL;
            if (next && (!most || next->refused > most->refused)) {
                most = next;
                rule = i;
            }
        }
        if (!most)
            break;
        taken[rule]++;
        json_array_append_new(list, client_json(tally, rule, most));
    }
    return list;
}

struct rule_in_tally {
    const struct tally *tally;
    size_t index;
};

static void add_demand(GString *row, const struct listed_client *client, const void *context) {
    const struct rule_in_tally *rule = context;
    g_string_append_printf(
        row, "\t%" PRIu32 "\t%" PRIu64,
        (uint32_t)id_table_get(&rule->tally->rules[rule->index].clients, client->id),
        peak_of_client(rule->tally->peaks, rule->index, client->id));
}

json_t *tally_rows(const struct tally *tally, size_t rule, const struct client_list *clients) {
    return client_rows(client_list_sort(clients), add_demand, &(struct rule_in_tally){tally, rule});
}

void tally_warn(const struct tally *tally, json_t *warnings) {
    for (size_t i = 0; i < tally->policy->rule_count; i++) {
        const char *name = tally->policy->rules[i].name;
        if (tally->rules[i].clients.halvings > 0)
            add_sentence(warnings,
                         "Rule '%s' has so many clients that their number is an estimate.", name);
        if (tally->rules[i].refused_clients->is_partial)
            add_sentence(warnings,
                         "Rule '%s' refuses so many clients that only the most refused are listed, "
                         "and their counts may be too low.",
                         name);
    }
}
