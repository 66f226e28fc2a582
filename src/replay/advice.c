/*
 * Limits come from the ordinary clients, with room to double. Who is ordinary is judged from the
 * median, which a few floods cannot move.
 */
#include "replay/advice.h"

#include "replay/members.h"

#define HEADROOM 2
#define TIMES_THE_USUAL 10
#define LEAST_RATE 60
/* A page with its assets, even if the log has seen only warm caches. */
#define LEAST_BURST 100

#define MAX_ENDPOINT_RULES 3
#define LEAST_ENDPOINT_RATE 10
#define ENOUGH_VISITORS 5
/* With few visitors to compare, only this much a minute stands out. */
#define LONE_ENDPOINT_FENCE 60
#define LEAST_HEAVY_REQUESTS 50

#define ENOUGH_REQUESTS 1000
#define ENOUGH_CLIENTS 20

/* However quiet the others are, a client under these is no flood. */
static const uint32_t LEAST_FENCES[MEASURES] = {500, 1000, 200, 300};

static int compare_peaks(gconstpointer first, gconstpointer second) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

static uint64_t percentile(GArray *peaks, size_t percent) {
    g_array_sort(peaks, compare_peaks);
    return peaks->len ? g_array_index(peaks, uint32_t, (peaks->len * percent + 99) / 100 - 1) : 0;
}

static uint64_t ordinary_percentile(const GList *visitors, enum measure measure, size_t percent) {
    g_autoptr(GArray) peaks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (; visitors; visitors = visitors->next) {
        const struct visitor *visitor = visitors->data;
        if (!visitor->floods)
            g_array_append_val(peaks, visitor->meters[measure].peak);
    }
    return percentile(peaks, percent);
}

static json_int_t round_up(uint64_t number) {
    static const json_int_t STEPS[] = {10, 15, 20, 30, 40, 50, 60, 80};
    for (json_int_t scale = 1;; scale *= 10)
        for (size_t i = 0; i < G_N_ELEMENTS(STEPS); i++)
            if (STEPS[i] * scale >= (json_int_t)number)
                return STEPS[i] * scale;
}

static uint64_t mark_floods(GList *visitors) {
    uint64_t fences[MEASURES];
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        uint64_t median = ordinary_percentile(visitors, measure, 50);
        fences[measure] = MAX(LEAST_FENCES[measure], TIMES_THE_USUAL * median);
    }
    uint64_t floods = 0;
    for (; visitors; visitors = visitors->next) {
        struct visitor *visitor = visitors->data;
        for (enum measure measure = 0; measure < MEASURES; measure++)
            visitor->floods |= visitor->meters[measure].peak > fences[measure];
        floods += visitor->floods;
    }
    return floods;
}

static json_t *site_rule(GList *visitors) {
    uint64_t floods = mark_floods(visitors);
    uint64_t minute = ordinary_percentile(visitors, ALL_IN_A_MINUTE, 99);
    uint64_t burst = ordinary_percentile(visitors, ALL_IN_10_SECONDS, 100);
    json_t *evidence = json_pack(
        "[o,o]",
        json_sprintf(
            "In their busiest minute, half of the clients sent at most %s, and 99%% at most %s.",
            number_phrase(ordinary_percentile(visitors, ALL_IN_A_MINUTE, 50)).text,
            number_phrase(minute).text),
        json_sprintf("The largest burst was %s requests in ten seconds.",
                     number_phrase(burst).text));
    if (floods > 0)
        json_array_append_new(evidence,
                              json_sprintf("These figures leave out the clients that flood: %s.",
                                           number_phrase(floods).text));
    return json_pack("{s:s,s:I,s:I,s:o}", "name", "site", "per_minute",
                     round_up(MAX(HEADROOM * minute, LEAST_RATE)), "burst",
                     round_up(MAX(HEADROOM * burst, LEAST_BURST)), "evidence", evidence);
}

struct candidate {
    const struct endpoint_use *endpoint;
    uint64_t ordinary_peak, heavy_peak;
    uint64_t heavy_clients, heavy_requests;
};

static struct candidate weigh(const struct endpoint_use *endpoint, uint64_t usual_on_the_site) {
    g_autoptr(GList) all = g_hash_table_get_values(endpoint->visits);
    g_autoptr(GArray) peaks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (const GList *each = all; each; each = each->next)
        if (!((const struct visits *)each->data)->visitor->floods)
            g_array_append_val(peaks, ((const struct visits *)each->data)->minute.peak);
    /* The lower quartile, since a login's attackers may well outnumber its users. */
    uint64_t quartile = percentile(peaks, 25);
    uint64_t fence = peaks->len >= ENOUGH_VISITORS
                         ? MAX(TIMES_THE_USUAL * quartile, HEADROOM * LEAST_ENDPOINT_RATE)
                         : MAX(TIMES_THE_USUAL * usual_on_the_site, LONE_ENDPOINT_FENCE);
    struct candidate candidate = {.endpoint = endpoint};
    g_array_set_size(peaks, 0);
    for (const GList *each = all; each; each = each->next) {
        const struct visits *visits = each->data;
        if (visits->minute.peak > fence) {
            candidate.heavy_clients++;
            candidate.heavy_requests += visits->requests;
            candidate.heavy_peak = MAX(candidate.heavy_peak, visits->minute.peak);
        } else if (!visits->visitor->floods) {
            g_array_append_val(peaks, visits->minute.peak);
        }
    }
    candidate.ordinary_peak = percentile(peaks, 99);
    return candidate;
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
    const struct endpoint_use *endpoint = candidate->endpoint;
    json_int_t rate = round_up(MAX(HEADROOM * candidate->ordinary_peak, LEAST_ENDPOINT_RATE));
    if (candidate->heavy_requests < LEAST_HEAVY_REQUESTS ||
        (uint64_t)rate >= candidate->heavy_peak ||
        (uint64_t)rate >= count_of(json_array_get(rules, 0), "per_minute"))
        return;
    const char *path = strchr(endpoint->name, ' ') + 1;
    uint64_t clients = g_hash_table_size(endpoint->visits);
    json_t *evidence = json_pack(
        "[o,o]",
        json_sprintf("%s of this endpoint's %s requests came from %s of its %s clients, at up to "
                     "%s a minute.",
                     number_phrase(candidate->heavy_requests).text,
                     number_phrase(endpoint->requests).text,
                     number_phrase(candidate->heavy_clients).text, number_phrase(clients).text,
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

json_t *advise_rules(struct census *census) {
    g_autoptr(GList) visitors = g_hash_table_get_keys(census->visitors);
    g_autoptr(GList) endpoints = g_hash_table_get_values(census->endpoints);
    json_t *rules = json_pack("[o]", site_rule(visitors));
    uint64_t usual = ordinary_percentile(visitors, PAGES_IN_A_MINUTE, 50);
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    for (const GList *each = endpoints; each; each = each->next) {
        struct candidate candidate = weigh(each->data, usual);
        g_array_append_val(candidates, candidate);
    }
    g_array_sort(candidates, compare_candidates);
    for (guint i = 0; i < candidates->len && json_array_size(rules) <= MAX_ENDPOINT_RULES; i++)
        add_endpoint_rule(rules, &g_array_index(candidates, struct candidate, i));
    return rules;
}

json_t *advise_doubts(const struct census *census) {
    json_t *doubts = json_array();
    uint64_t requests = census->requests;
    guint clients = g_hash_table_size(census->visitors);
    if (requests < ENOUGH_REQUESTS || clients < ENOUGH_CLIENTS ||
        census->last_us - census->first_us < 10 * LG_MINUTE)
        json_array_append_new(
            doubts,
            json_string("There is too little data to trust these limits. They need at least 1,000 "
                        "requests, 20 clients and ten minutes; a week is better."));
    const struct {
        uint64_t requests;
        const char *what;
    } signs[] = {{census->forwarded, "carry X-Forwarded-For"},
                 {census->from_cloudflare, "come from Cloudflare's network"},
                 {census->from_private, "come from private or loopback addresses"},
                 {clients <= ENOUGH_VISITORS && requests >= ENOUGH_REQUESTS ? requests : 0,
                  "come from five addresses or fewer"}};
    size_t sign = 0;
    while (sign < G_N_ELEMENTS(signs) && signs[sign].requests * 3 < requests)
        sign++;
    if (sign < G_N_ELEMENTS(signs))
        json_array_append_new(
            doubts,
            json_sprintf("The addresses look like a proxy's: %s of the requests %s. Many visitors "
                         "would then share one counter. %s",
                         share_phrase(signs[sign].requests, requests).text, signs[sign].what,
                         sign == 0
                             ? "Name the proxy with --trusted-proxies."
                             : "Log X-Forwarded-For, and name the proxy with --trusted-proxies."));
    return doubts;
}
