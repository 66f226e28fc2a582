#include "replay/replay.h"

#include "engine/json.h"
#include "replay/comparison.h"
#include "replay/proxy_signs.h"
#include "replay/rejections.h"
#include "replay/report_json.h"
#include "replay/surge.h"
#include "replay/timeline.h"
#include "replay/trials.h"

struct run {
    const struct replay_options *options;
    struct omissions omissions, old_omissions;
    struct simulation *simulation, *old;
    struct comparison *comparison; /* NULL without an old policy, as `old` is */
    struct client_lists *lists;
    struct tally *tally;
    struct rejections rejections;
    struct timeline timeline;
    struct proxy_signs proxy_signs;
    struct surge surge;
    struct buffer line;
};

static void print_decision(const struct simulation *simulation, struct buffer *line, FILE *out) {
    const struct store_call *call = &simulation->admission.call;
    if (simulation->error.status) {
        fprintf(out, "{\"allowed\":false,\"rule\":null,\"error\":\"%s\"}\n",
                simulation->error.code);
        return;
    }
    buffer_clear(line);
    json_add_verdict(line, &simulation->admission, lg_checks_reported(call->checks, call->count),
                     false, lg_checks_delay(call->checks, call->count));
    fprintf(out, "{%.*s}\n", SPAN_ARGS(buffer_span(line)));
}

static struct run *run_new(const struct replay_options *options, const struct logs *logs) {
    g_autoptr(GPtrArray) sample = logs_sample(logs);
    struct policy *policy = options->policy;
    struct run *run = g_new0(struct run, 1);
    run->options = options;
    run->omissions = omit_unjudged_rules(policy, sample);
    run->simulation = simulation_new(policy, policy->settings.store.memory);
    run->lists = client_lists_new();
    run->tally = tally_new(policy, run->lists, options->is_for_page);
    run->rejections = rejections_new(run->lists);
    proxy_signs_begin(&run->proxy_signs);
    if (options->old_policy) {
        run->old_omissions = omit_unjudged_rules(options->old_policy, sample);
        run->old = simulation_new(options->old_policy, options->old_policy->settings.store.memory);
        run->comparison = comparison_new(run->old, run->simulation);
    }
    return run;
}

static void run_free(struct run *run) {
    comparison_free(run->comparison);
    simulation_free(run->old);
    omissions_clear(&run->old_omissions);
    proxy_signs_clear(&run->proxy_signs);
    rejections_clear(&run->rejections);
    tally_free(run->tally);
    client_lists_free(run->lists);
    simulation_free(run->simulation);
    omissions_clear(&run->omissions);
    buffer_free(&run->line);
    g_free(run);
}

static void run_entry(struct run *run, const struct log_entry *entry) {
    struct simulation *simulation = run->simulation;
    enum replay_result result = simulate(simulation, entry);
    if (run->comparison)
        comparison_add(run->comparison, entry, result);
    if (result == REPLAY_NOT_A_REQUEST)
        return;
    tally_add(run->tally, simulation, entry);
    if (simulation->error.status)
        rejections_add(&run->rejections, simulation, entry);
    timeline_add(&run->timeline, simulation->now_us, result);
    /* The decision log has the address that the gateway had already found behind its proxies. */
    if (!entry_is_call(entry) && !entry->has_digests)
        proxy_signs_add(&run->proxy_signs, &simulation->admission.facts);
    if (run->options->warns_of_surge && result == REPLAY_ALLOWED)
        surge_add(&run->surge, simulation->now_us);
    if (run->options->decisions)
        print_decision(simulation, &run->line, run->options->decisions);
}

static void warn_of_simulation(const struct simulation *simulation, const char *whose,
                               json_t *warnings) {
    if (simulation->unknown_calls)
        add_sentence(warnings, "Calls that name a rule which the %s does not have pass: %s.", whose,
                     number_phrase(simulation->unknown_calls).text);
    if (simulation_has_evicted(simulation))
        add_sentence(warnings,
                     "The %s's store.memory was full, so some clients were forgotten early.",
                     whose);
}

static bool counts_addresses(const struct policy *policy) {
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++)
        if (!rule->only_when_named &&
            (key_has(&rule->key, SOURCE_IP) || key_has(&rule->key, SOURCE_NETWORK)))
            return true;
    return false;
}

static json_t *warnings_json(struct run *run, const struct log_troubles *troubles) {
    json_t *warnings = json_copy(troubles->warnings);
    omissions_warn(&run->omissions, false, warnings);
    warn_of_simulation(run->simulation, "policy", warnings);
    if (run->old) {
        warn_of_simulation(run->old, "old policy", warnings);
        omissions_warn(&run->old_omissions, true, warnings);
    }
    tally_warn(run->tally, warnings);
    surge_finish(&run->surge, warnings);
    if (counts_addresses(run->options->policy))
        proxy_signs_warn(&run->proxy_signs, warnings);
    return warnings;
}

static json_t *report_json(struct run *run, const struct log_troubles *troubles) {
    const uint64_t *counts = run->simulation->counts;
    return json_pack(
        "{s:I,s:I,s:I,s:I,s:I,s:I,s:o,s:o,s:o,s:o,s:o,s:o*,s:O,s:O,s:o,s:o}", "requests",
        (json_int_t)simulation_requests(run->simulation), "allowed",
        (json_int_t)counts[REPLAY_ALLOWED] + (json_int_t)counts[REPLAY_SHADOW_REFUSED], "refused",
        (json_int_t)counts[REPLAY_REFUSED], "shadow_refused",
        (json_int_t)counts[REPLAY_SHADOW_REFUSED], "invalid", (json_int_t)counts[REPLAY_INVALID],
        "skipped_lines", (json_int_t)troubles->skipped_lines, "first",
        time_json(run->timeline.first_us), "last", time_json(run->timeline.last_us), "rules",
        tally_rules_json(run->tally, &run->omissions), "clients", tally_clients_json(run->tally),
        "rejections", rejections_json(&run->rejections, false), "against",
        run->comparison ? comparison_json(run->comparison, false) : NULL, "skipped",
        troubles->examples, "unread_files", troubles->unread_files, "warnings",
        warnings_json(run, troubles), "timeline", timeline_json(&run->timeline));
}

static json_t *page_json(const struct run *run, const struct log_inputs *inputs) {
    return json_pack("{s:i,s:o,s:o,s:o*}", "max_rows", MAX_ROWS_IN_PAGE, "rules",
                     try_other_limits(inputs, run->options->policy, run->simulation, run->tally),
                     "rejections", rejections_json(&run->rejections, true), "against",
                     run->comparison ? comparison_json(run->comparison, true) : NULL);
}

static bool reads_browser_headers(const struct policy *policy) {
    size_t size = 0;
    const char *names = policy ? g_bytes_get_data(policy->judged_header_names, &size) : NULL;
    for (struct span rest = {names, size}; rest.size > 0;) {
        struct span name = span_cut(&rest, ',');
        if (header_names_alike(name, SPAN("Referer")) ||
            header_names_alike(name, SPAN("User-Agent")))
            return true;
    }
    return false;
}

json_t *replay(const struct log_inputs *given, const struct replay_options *options, char **error) {
    struct log_inputs inputs = *given;
    inputs.syntax.skips_browser_headers =
        !reads_browser_headers(options->policy) && !reads_browser_headers(options->old_policy);
    struct logs *logs = logs_open(&inputs, error);
    if (!logs)
        return NULL;
    struct run *run = run_new(options, logs);
    for (const struct log_entry *entry; (entry = logs_next(logs));)
        run_entry(run, entry);
    tally_finish(run->tally);
    json_t *report = report_json(run, logs_troubles(logs));
    logs_close(logs);
    if (options->is_for_page)
        json_object_set_new(report, "page", page_json(run, &inputs));
    run_free(run);
    return report;
}
