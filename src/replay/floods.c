#include "replay/floods.h"

/* For each measure, a client at or below this is not flooding, however quiet the others are. */
static const uint64_t MIN_FLOOD_THRESHOLDS[MEASURES] = {500, 1000, 200, 300};
#define NETWORK_THRESHOLD_FACTOR 2
/* A flood is spread if no client in the network has sent more than a part of it. */
#define FEWEST_PARTS_OF_SPREAD_FLOOD 3
/* Networks differ more than clients do, so with enough of them they are compared with busy ones. */
#define ENOUGH_NETWORKS 20

static int compare_peaks(gconstpointer first, gconstpointer second) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

uint64_t percentile(GArray *peaks, size_t percent) {
    g_array_sort(peaks, compare_peaks);
    return peaks->len ? g_array_index(peaks, uint32_t, (peaks->len * percent + 99) / 100 - 1) : 0;
}

uint64_t ordinary_percentile(const struct meters *meters, enum measure measure, size_t percent) {
    g_autoptr(GPtrArray) all = meters_list(meters);
    g_autoptr(GArray) peaks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < all->len; i++) {
        const struct meter *meter = all->pdata[i];
        if (!meter->is_flooding && (percent == 100 || meter_is_in_sample(meters, meter)))
            g_array_append_val(peaks, meter->peak[measure]);
    }
    return percentile(peaks, percent);
}

static void find_thresholds(const struct meters *meters, size_t percent, uint64_t factor,
                            uint64_t thresholds[MEASURES]) {
    for (enum measure measure = 0; measure < MEASURES; measure++)
        thresholds[measure] = MAX(factor * MIN_FLOOD_THRESHOLDS[measure],
                                  OUTLIER_FACTOR * ordinary_percentile(meters, measure, percent));
}

static bool exceeds_any(const struct meter *meter, const uint64_t thresholds[MEASURES]) {
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (meter->peak[measure] > thresholds[measure])
            return true;
    return false;
}

/* The measuring is over, so a network's `current` can hold the highest peaks of its clients. */
static void find_busiest_clients(const struct meters *networks, const GPtrArray *clients) {
    for (guint i = 0; networks->items && i < networks->items->len; i++)
        memset(meter_at(networks, i)->current, 0, sizeof meter_at(networks, i)->current);
    for (guint i = 0; i < clients->len; i++) {
        const struct meter *client = clients->pdata[i];
        struct meter *network = meters_find(networks, client->parent_id);
        for (enum measure measure = 0; network && measure < MEASURES; measure++)
            network->current[measure] = MAX(network->current[measure], client->peak[measure]);
    }
}

static void mark_spread_floods(const struct meters *networks, const GPtrArray *clients,
                               struct floods *floods) {
    g_autoptr(GPtrArray) all = meters_list(networks);
    uint64_t usual[MEASURES];
    find_thresholds(networks, all->len >= ENOUGH_NETWORKS ? 90 : 50, NETWORK_THRESHOLD_FACTOR,
                    usual);
    find_busiest_clients(networks, clients);
    for (guint i = 0; i < all->len; i++) {
        struct meter *network = all->pdata[i];
        uint64_t thresholds[MEASURES];
        for (enum measure measure = 0; measure < MEASURES; measure++)
            thresholds[measure] = MAX(usual[measure], (uint64_t)FEWEST_PARTS_OF_SPREAD_FLOOD *
                                                          network->current[measure]);
        network->is_flooding = exceeds_any(network, thresholds);
        floods->networks += network->is_flooding;
        if (network->is_flooding)
            floods->network_peak = MAX(floods->network_peak, network->peak[ALL_IN_A_MINUTE]);
    }
}

struct floods mark_floods(struct traffic *traffic) {
    const struct meters *networks = &traffic->meters[OF_NETWORK];
    g_autoptr(GPtrArray) clients = meters_list(&traffic->meters[OF_CLIENT]);
    struct floods floods = {0};
    mark_spread_floods(networks, clients, &floods);
    uint64_t thresholds[MEASURES];
    find_thresholds(&traffic->meters[OF_CLIENT], 50, 1, thresholds);
    for (guint i = 0; i < clients->len; i++) {
        struct meter *client = clients->pdata[i];
        const struct meter *network = meters_find(networks, client->parent_id);
        client->is_flooding = exceeds_any(client, thresholds) || (network && network->is_flooding);
        floods.clients += client->is_flooding;
    }
    for (guint i = 0; i < clients->len; i++) {
        const struct meter *client = clients->pdata[i];
        struct meter *network =
            client->is_flooding ? meters_find(networks, client->parent_id) : NULL;
        if (network)
            network->is_flooding = true;
    }
    return floods;
}
