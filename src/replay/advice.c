/* A suggested limit is at least twice what ordinary clients send. floods.c says who those are. */
#include "replay/advice.h"

#include "replay/report_json.h"
#include "replay/round_numbers.h"

#define HEADROOM 2
#define MIN_RATE 60
/* Enough for a page and its assets, even if every browser in the log had them cached. */
#define MIN_BURST 100

#define MAX_ENDPOINT_RULES 3
#define MIN_ENDPOINT_RATE 10
#define ENOUGH_CLIENTS_TO_COMPARE 5
/* If an endpoint has too few clients to compare, a heavy client must exceed this per minute. */
#define MIN_THRESHOLD_WITH_FEW_CLIENTS 60
#define MIN_HEAVY_REQUESTS 50

#define ENOUGH_REQUESTS 1000
#define ENOUGH_CLIENTS 20

static json_int_t limit_above(uint64_t ordinary_peak, uint64_t lowest) {
    return (json_int_t)round_up(MAX(HEADROOM * ordinary_peak, lowest));
}

static json_t *site_rule(const struct meters *clients, struct floods floods) {
    uint64_t minute = ordinary_percentile(clients, ALL_IN_A_MINUTE, 99);
    uint64_t burst = ordinary_percentile(clients, ALL_IN_10_SECONDS, 100);
    json_t *evidence = json_array();
    add_sentence(
        evidence,
        "In their busiest minute, half of the clients sent at most %s, and 99%% at most %s.",
        number_phrase(ordinary_percentile(clients, ALL_IN_A_MINUTE, 50)).text,
        number_phrase(minute).text);
    add_sentence(evidence, "The largest burst was %s request%s in ten seconds.",
                 number_phrase(burst).text, burst == 1 ? "" : "s");
    if (floods.clients > 0)
        add_sentence(evidence, "These figures leave out the clients that flood: %s.",
                     number_phrase(floods.clients).text);
    if (clients->halvings > 0)
        add_sentence(evidence,
                     "There are so many clients that these figures come from a sample of them.");
    return json_pack("{s:s,s:I,s:I,s:o}", "name", "site", "per_minute",
                     limit_above(minute, MIN_RATE), "burst", limit_above(burst, MIN_BURST),
                     "evidence", evidence);
}

/*
 * The limit is for what a network keeps up, and the burst for its busiest minute. It gets more than
 * one client does, so that a client who floods alone leaves it some room.
 */
static void add_network_rule(json_t *rules, const struct meters *networks, struct floods floods,
                             json_t *warnings) {
    const json_t *site = json_array_get(rules, 0);
    uint64_t minute = ordinary_percentile(networks, ALL_IN_A_MINUTE, 100);
    uint64_t five_minutes = ordinary_percentile(networks, ALL_IN_5_MINUTES, 100);
    json_int_t rate = limit_above(MAX((five_minutes + 4) / 5, count_of(site, "per_minute")), 0);
    json_t *evidence = json_array();
    add_sentence(
        evidence,
        "%s network%s flooded from many addresses at once, with up to %s requests in five minutes.",
        number_phrase(floods.networks).text, floods.networks == 1 ? "" : "s",
        number_phrase(floods.network_peak).text);
    add_sentence(evidence, "No ordinary network sent more than %s in five minutes, or %s in one.",
                 number_phrase(five_minutes).text, number_phrase(minute).text);
    if (5 * (uint64_t)rate >= floods.network_peak) {
        add_sentence(warnings,
                     "%s A limit that is safe for ordinary networks would not stop that, but "
                     "'capacity: auto' under 'gateway' keeps the site fast.",
                     json_string_value(json_array_get(evidence, 0)));
        json_decref(evidence);
        return;
    }
    json_array_append_new(rules, json_pack("{s:s,s:s,s:I,s:I,s:o}", "name", "network", "key",
                                           "network", "per_minute", rate, "burst",
                                           limit_above(MAX(minute, count_of(site, "burst")), 0),
                                           "evidence", evidence));
}

/* An endpoint that may need its own rule. Its heavy clients use it far more than the others do. */
struct candidate {
    const struct endpoint_traffic *endpoint;
    uint64_t requests, clients;
    uint64_t ordinary_peak, heavy_peak;
    uint64_t heavy_clients, heavy_requests;
};

static bool is_ordinary_sample(const struct traffic *traffic, const struct meter *usage) {
    const struct meter *client = meters_find(&traffic->meters[OF_CLIENT], usage->parent_id);
    return meter_is_in_sample(&traffic->meters[OF_ENDPOINT], usage) &&
           !(client && client->is_flooding);
}

/* `usages` are the meters of the endpoint's clients. */
static struct candidate assess_endpoint(const struct traffic *traffic,
                                        const struct endpoint_traffic *endpoint,
                                        struct meter *const *usages, size_t count,
                                        uint64_t site_median) {
    g_autoptr(GArray) peaks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        if (is_ordinary_sample(traffic, usages[i]))
            g_array_append_val(peaks, usages[i]->peak[ALL_IN_A_MINUTE]);
    /* Use the lower quartile, not the median, because a login's attackers may outnumber its users.
     */
    uint64_t quartile = percentile(peaks, 25);
    uint64_t threshold = peaks->len >= ENOUGH_CLIENTS_TO_COMPARE
                             ? MAX(OUTLIER_FACTOR * quartile, HEADROOM * MIN_ENDPOINT_RATE)
                             : MAX(OUTLIER_FACTOR * site_median, MIN_THRESHOLD_WITH_FEW_CLIENTS);
    struct candidate candidate = {.endpoint = endpoint, .clients = MAX(endpoint->clients, count)};
    for (size_t i = 0; i < count; i++) {
        candidate.requests += usages[i]->requests;
        if (usages[i]->peak[ALL_IN_A_MINUTE] > threshold) {
            candidate.heavy_clients++;
            candidate.heavy_requests += usages[i]->requests;
            candidate.heavy_peak = MAX(candidate.heavy_peak, usages[i]->peak[ALL_IN_A_MINUTE]);
        }
    }
    /* Either count is too low if its endpoint or some of its meters were once forgotten. */
    candidate.requests = MAX(candidate.requests, endpoint->requests);
    while (peaks->len > 0 && g_array_index(peaks, uint32_t, peaks->len - 1) > threshold)
        g_array_set_size(peaks, peaks->len - 1);
    candidate.ordinary_peak = percentile(peaks, 99);
    return candidate;
}

static uint64_t endpoint_id_of(const struct meter *usage) {
    return usage->id ^ usage->parent_id;
}

static int compare_endpoint_ids(gconstpointer first, gconstpointer second) {
    uint64_t a = endpoint_id_of(*(struct meter *const *)first);
    uint64_t b = endpoint_id_of(*(struct meter *const *)second);
    return (a > b) - (a < b);
}

static GArray *assess_endpoints(const struct traffic *traffic) {
    uint64_t site_median = ordinary_percentile(&traffic->meters[OF_CLIENT], PAGES_IN_A_MINUTE, 50);
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    g_autoptr(GPtrArray) all = meters_list(&traffic->meters[OF_ENDPOINT]);
    g_ptr_array_sort(all, compare_endpoint_ids);
    struct meter **usages = (struct meter **)all->pdata;
    for (guint first = 0, end = 0; first < all->len; first = end) {
        uint64_t id = endpoint_id_of(usages[first]);
        while (end < all->len && endpoint_id_of(usages[end]) == id)
            end++;
        const struct endpoint_traffic *endpoint = g_hash_table_lookup(traffic->endpoints, &id);
        if (!endpoint)
            continue;
        struct candidate candidate =
            assess_endpoint(traffic, endpoint, usages + first, end - first, site_median);
        g_array_append_val(candidates, candidate);
    }
    return candidates;
}

static int compare_candidates(gconstpointer first, gconstpointer second) {
    const struct candidate *a = first;
    const struct candidate *b = second;
    return a->heavy_requests != b->heavy_requests ? (a->heavy_requests < b->heavy_requests) * 2 - 1
                                                  : strcmp(a->endpoint->name, b->endpoint->name);
}

static json_t *rule_name(const char *endpoint, const json_t *rules) {
    g_autoptr(GString) name = g_string_new(NULL);
    for (; *endpoint && name->len < 40; endpoint++)
        if (g_ascii_isalnum(*endpoint) || name->str[name->len - 1] != '-')
            g_string_append_c(name, g_ascii_isalnum(*endpoint) ? g_ascii_tolower(*endpoint) : '-');
    g_string_truncate(name, name->len - g_str_has_suffix(name->str, "-"));
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (strcmp(text_of(json_array_get(rules, i), "name"), name->str) == 0)
            g_string_append_printf(name, ".%zu", json_array_size(rules));
    return json_string(name->str);
}

static void add_endpoint_rule(json_t *rules, const struct candidate *candidate) {
    const struct endpoint_traffic *endpoint = candidate->endpoint;
    json_int_t rate = limit_above(candidate->ordinary_peak, MIN_ENDPOINT_RATE);
    if (candidate->heavy_requests < MIN_HEAVY_REQUESTS || (uint64_t)rate >= candidate->heavy_peak ||
        (uint64_t)rate >= count_of(json_array_get(rules, 0), "per_minute"))
        return;
    const char *path = strchr(endpoint->name, ' ') + 1;
    json_t *evidence = json_pack(
        "[o,o]",
        json_sprintf(
            "%s of this endpoint's %s requests came from %s of its %s clients, at up to "
            "%s a minute.",
            number_phrase(candidate->heavy_requests).text, number_phrase(candidate->requests).text,
            number_phrase(candidate->heavy_clients).text, number_phrase(candidate->clients).text,
            number_phrase(candidate->heavy_peak).text),
        candidate->ordinary_peak
            ? json_sprintf("99%% of the others sent at most %s a minute.",
                           number_phrase(candidate->ordinary_peak).text)
            : json_string("No ordinary client used it, so this limit is a guess."));
    json_array_append_new(rules, json_pack("{s:o,s:s%,s:s,s:I,s:o}", "name",
                                           rule_name(endpoint->name, rules), "method",
                                           endpoint->name, (size_t)(path - 1 - endpoint->name),
                                           "path", path, "per_minute", rate, "evidence", evidence));
}

json_t *advise_rules(const struct traffic *traffic, struct floods floods, json_t *warnings) {
    json_t *rules = json_pack("[o]", site_rule(&traffic->meters[OF_CLIENT], floods));
    if (floods.networks > 0)
        add_network_rule(rules, &traffic->meters[OF_NETWORK], floods, warnings);
    size_t most_rules = json_array_size(rules) + MAX_ENDPOINT_RULES;
    g_autoptr(GArray) candidates = assess_endpoints(traffic);
    g_array_sort(candidates, compare_candidates);
    for (guint i = 0; i < candidates->len && json_array_size(rules) < most_rules; i++)
        add_endpoint_rule(rules, &g_array_index(candidates, struct candidate, i));
    return rules;
}

json_t *advise_warnings(const struct traffic *traffic) {
    json_t *warnings = json_array();
    if (traffic->requests < ENOUGH_REQUESTS ||
        traffic->meters[OF_CLIENT].indexes.count < ENOUGH_CLIENTS ||
        traffic->last_us - traffic->first_us < 10 * LG_MINUTE)
        add_sentence(warnings,
                     "There is too little data to trust these limits. They need at least 1,000 "
                     "requests, 20 clients and ten minutes; a week is better.");
    if (traffic->is_too_busy)
        add_sentence(warnings, "The log has over a million requests in five minutes, so the peaks "
                               "that were measured may be too low.");
    return warnings;
}
