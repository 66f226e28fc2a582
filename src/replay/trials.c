/*
 * A rule's refusals change what the other rules count, so a trial runs the whole policy with one
 * number changed. The trials of one rule share a reading of the logs.
 */
#include "replay/trials.h"

#include "replay/report_json.h"
#include "replay/round_numbers.h"

#define MAX_RULES_TRIED 8
/* A long log is read again only so often that this many requests are read, but at least once. */
#define MAX_REQUESTS_READ_AGAIN 20000000
#define MAX_TRIAL_MEMORY ((size_t)32 << 20)

/* The limits to try, in percent of the rule's own, and of the highest peak of a client. */
static const uint64_t PERCENTS_OF_LIMIT[] = {10, 20, 33, 50, 66, 133, 200, 300, 500, 1000};
static const uint64_t PERCENTS_OF_PEAK[] = {25, 50, 100};
#define MAX_TRIALS (G_N_ELEMENTS(PERCENTS_OF_LIMIT) + G_N_ELEMENTS(PERCENTS_OF_PEAK))

struct trial {
    struct simulation *simulation;
    uint64_t refused;
    struct client_list *clients;
};

struct trials {
    const struct tally *tally;
    size_t rule;
    struct client_lists *lists;
    struct trial items[MAX_TRIALS];
    size_t count;
};

static uint64_t limit_of(const struct trial *trial, size_t rule) {
    return trial->simulation->policy->rules[rule].allowance.count;
}

static void add_trial(struct trials *trials, struct policy *policy, uint64_t number) {
    uint64_t count = round_up(number);
    for (size_t i = 0; i < trials->count; i++)
        if (limit_of(&trials->items[i], trials->rule) == count)
            return;
    struct policy *changed = count != policy->rules[trials->rule].allowance.count
                                 ? policy_with_count(policy, trials->rule, count)
                                 : NULL;
    if (changed)
        trials->items[trials->count++] =
            (struct trial){.simulation = simulation_new(
                               changed, MIN(policy->settings.store.memory, MAX_TRIAL_MEMORY)),
                           .clients = client_list_new(trials->lists)};
    policy_unref(changed);
}

/* The peaks matter where the rule's own limit is too far from them to show any difference. */
static void choose_limits(struct trials *trials, struct policy *policy) {
    uint64_t own = policy->rules[trials->rule].allowance.count;
    for (size_t i = 0; own > 0 && i < G_N_ELEMENTS(PERCENTS_OF_LIMIT); i++)
        add_trial(trials, policy, own * PERCENTS_OF_LIMIT[i] / 100);
    for (size_t i = 0; i < G_N_ELEMENTS(PERCENTS_OF_PEAK); i++) {
        uint64_t count =
            highest_peak(trials->tally->peaks, trials->rule) * PERCENTS_OF_PEAK[i] / 100;
        if (count < own / 10 || count > own * 10)
            add_trial(trials, policy, count);
    }
}

static void add_entry(struct trial *trial, size_t rule, const struct log_entry *entry) {
    struct simulation *simulation = trial->simulation;
    enum replay_result result = simulate(simulation, entry);
    if (result != REPLAY_REFUSED && result != REPLAY_SHADOW_REFUSED)
        return;
    const struct admission *admission = &simulation->admission;
    for (size_t i = 0; i < admission->call.count; i++) {
        if (admission->receipts[i].rule != &simulation->policy->rules[rule] ||
            admission->call.checks[i].verdict.allowed)
            continue;
        trial->refused++;
        client_count_refusal(
            client_list_get(trial->clients, simulation, client_of_check(simulation, i)),
            simulation->now_us);
    }
}

static json_t *limit_json(const struct tally *tally, size_t index,
                          const struct simulation *simulation, uint64_t refused,
                          const struct client_list *clients) {
    const struct rule *rule = &simulation->policy->rules[index];
    g_autofree char *line = rule_limit_line(rule);
    return json_pack("{s:I,s:s,s:I,s:I,s:I,s:I,s:b,s:o}", "count",
                     (json_int_t)rule->allowance.count, "line", line, "refused",
                     (json_int_t)refused, "refused_clients", (json_int_t)client_list_total(clients),
                     "all_refused", (json_int_t)simulation->counts[REPLAY_REFUSED],
                     "all_shadow_refused", (json_int_t)simulation->counts[REPLAY_SHADOW_REFUSED],
                     "is_approximate", clients->is_partial || simulation_has_evicted(simulation),
                     "rows", tally_rows(tally, index, clients));
}

static void insert_in_order(json_t *limits, json_t *limit) {
    size_t index = 0;
    while (index < json_array_size(limits) &&
           count_of(json_array_get(limits, index), "count") < count_of(limit, "count"))
        index++;
    json_array_insert_new(limits, index, limit);
}

/* If the logs have changed since the first reading, it adds nothing to `limits`. */
static void run_trials(struct trials *trials, const struct log_inputs *inputs, uint64_t requests,
                       json_t *limits) {
    g_autofree char *error = NULL;
    struct logs *logs = trials->count > 0 ? logs_open(inputs, &error) : NULL;
    for (const struct log_entry *entry; logs && (entry = logs_next(logs));)
        for (size_t i = 0; i < trials->count; i++)
            add_entry(&trials->items[i], trials->rule, entry);
    if (logs)
        logs_close(logs);
    for (struct trial *trial = trials->items; trial < trials->items + trials->count; trial++) {
        if (simulation_requests(trial->simulation) == requests)
            insert_in_order(limits, limit_json(trials->tally, trials->rule, trial->simulation,
                                               trial->refused, trial->clients));
        simulation_free(trial->simulation);
    }
}

/* The rules that refuse most come first, and then the busiest. */
static int compare_rules(gconstpointer first, gconstpointer second) {
    const struct rule_tally *a = *(struct rule_tally *const *)first;
    const struct rule_tally *b = *(struct rule_tally *const *)second;
    if (a->refused != b->refused)
        return a->refused < b->refused ? 1 : -1;
    return (tally_requests(a) < tally_requests(b)) - (tally_requests(a) > tally_requests(b));
}

json_t *try_other_limits(const struct log_inputs *inputs, struct policy *policy,
                         const struct simulation *simulation, const struct tally *tally) {
    json_t *rules = json_array();
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        struct rule_tally *own = &tally->rules[i];
        json_array_append_new(
            rules,
            json_pack("{s:I,s:s,s:s,s:b,s:b,s:o,s:[o]}", "count", (json_int_t)rule->allowance.count,
                      "period", rule->per_period, "currency", rule->currency, "has_burst",
                      algorithm_is_bucket(rule->algorithm), "is_unlimited",
                      rule->allowance.unlimited, "peaks", peaks_by_count(tally->peaks, i), "limits",
                      limit_json(tally, i, simulation, own->refused, own->refused_clients)));
        if (own->clients.count > 0 && !rule->allowance.unlimited)
            g_ptr_array_add(candidates, own);
    }
    g_ptr_array_sort(candidates, compare_rules);
    uint64_t requests = simulation_requests(simulation);
    uint64_t most_rules = CLAMP(MAX_REQUESTS_READ_AGAIN / MAX(requests, 1), 1, MAX_RULES_TRIED);
    for (guint i = 0; i < MIN(candidates->len, most_rules); i++) {
        size_t rule = (size_t)((struct rule_tally *)candidates->pdata[i] - tally->rules);
        struct trials trials = {.tally = tally, .rule = rule, .lists = client_lists_new()};
        choose_limits(&trials, policy);
        run_trials(&trials, inputs, requests,
                   json_object_get(json_array_get(rules, rule), "limits"));
        client_lists_free(trials.lists);
    }
    return rules;
}
