#include "replay/peaks.h"

#include "replay/id_table.h"
#include "replay/round_numbers.h"
#include "stores/memory/table.h"

#define BYTES_FOR_DEMAND ((size_t)64 << 20)
#define BYTES_FOR_PEAKS ((size_t)64 << 20)
/* There are fewer round numbers than this up to LG_MAX_AMOUNT. */
#define MAX_BINS 128

struct peaks {
    const struct policy *policy;
    struct table *demand; /* counters that are charged for every request */
    size_t budget;
    struct rule_peaks {
        struct id_table by_client;
        uint64_t highest;
    } rules[];
};

struct peaks *peaks_new(const struct policy *policy) {
    struct peaks *peaks = g_malloc0(sizeof *peaks + policy->rule_count * sizeof *peaks->rules);
    *peaks = (struct peaks){.policy = policy, .budget = BYTES_FOR_PEAKS};
    for (size_t i = 0; i < policy->rule_count; i++)
        peaks->rules[i].by_client.budget = &peaks->budget;
    if (lg_table_new(BYTES_FOR_DEMAND, &peaks->demand) != LG_OK)
        g_error("out of memory");
    return peaks;
}

void peaks_free(struct peaks *peaks) {
    if (!peaks)
        return;
    for (size_t i = 0; i < peaks->policy->rule_count; i++)
        id_table_clear(&peaks->rules[i].by_client);
    lg_table_free(peaks->demand);
    g_free(peaks);
}

void peaks_add(struct peaks *peaks, size_t rule, uint64_t id, struct check check, int64_t now_us) {
    /* Unless the rule's periods are those of the clock, only a log counts a period exactly. */
    if (check.rate.algorithm != ALGORITHM_FIXED_WINDOW && check.rate.algorithm != ALGORITHM_QUOTA)
        check.rate.algorithm = ALGORITHM_SLIDING_LOG;
    check.operation = OPERATION_CHARGE;
    check.ban_us = 0;
    check.rate.count = check.rate.capacity = LG_MAX_AMOUNT;
    lg_table_run(peaks->demand, &check, 1, now_us);
    uint64_t used = LG_MAX_AMOUNT - check.verdict.remaining;
    uint64_t *peak = id_table_add(&peaks->rules[rule].by_client, id);
    if (peak)
        *peak = MAX(*peak, used);
    peaks->rules[rule].highest = MAX(peaks->rules[rule].highest, used);
}

uint64_t peak_of_client(const struct peaks *peaks, size_t rule, uint64_t id) {
    return id_table_get(&peaks->rules[rule].by_client, id);
}

uint64_t highest_peak(const struct peaks *peaks, size_t rule) {
    return peaks->rules[rule].highest;
}

/* `ends` holds the highest peak of each bin. The last is at least the highest peak of all. */
static void fill_bins(const struct id_table *clients, const uint64_t *ends, json_int_t *counts) {
    for (size_t i = 0; i < clients->size; i++) {
        size_t bin = 0;
        while (clients->slots[i].value > ends[bin])
            bin++;
        counts[bin] += clients->slots[i].id ? (json_int_t)1 << clients->halvings : 0;
    }
}

json_t *peaks_by_count(const struct peaks *peaks, size_t rule) {
    uint64_t own = peaks->policy->rules[rule].allowance.count;
    uint64_t ends[MAX_BINS] = {0};
    size_t count = 1;
    for (; ends[count - 1] < highest_peak(peaks, rule); count++) {
        uint64_t next = round_up(ends[count - 1] + 1);
        ends[count] = own > ends[count - 1] ? MIN(own, next) : next;
    }
    json_int_t counts[MAX_BINS] = {0};
    fill_bins(&peaks->rules[rule].by_client, ends, counts);
    json_t *bins = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            bins, json_pack("{s:I,s:I}", "up_to", (json_int_t)ends[i], "clients", counts[i]));
    return bins;
}

json_t *peaks_by_percent(const struct peaks *peaks, size_t rule) {
    static const json_int_t PERCENTS[] = {10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 150, 200, 500};
    enum { LAST = G_N_ELEMENTS(PERCENTS) };
    uint64_t ends[LAST + 1] = {[LAST] = UINT64_MAX};
    for (size_t i = 0; i < LAST; i++)
        ends[i] = peaks->policy->rules[rule].allowance.count * (uint64_t)PERCENTS[i] / 100;
    json_int_t counts[LAST + 1] = {0};
    fill_bins(&peaks->rules[rule].by_client, ends, counts);
    json_t *bins = json_array();
    for (size_t i = 0; i <= LAST; i++)
        json_array_append_new(bins, json_pack("{s:o?,s:I}", "up_to_percent",
                                              i < LAST ? json_integer(PERCENTS[i]) : NULL,
                                              "clients", counts[i]));
    return bins;
}
