#include "replay/floods.h"

/* For each measure, a client or network at or below this is not flooding, however quiet others are.
 */
#define NO_THRESHOLD UINT32_MAX
static const uint64_t CLIENT_THRESHOLDS[MEASURES] = {500, 1000, NO_THRESHOLD, 200, 300};
/* A network must keep it up, because a class or an office may open a page at the same moment. */
static const uint64_t NETWORK_THRESHOLDS[MEASURES] = {NO_THRESHOLD, NO_THRESHOLD, 10000,
                                                      NO_THRESHOLD, 1000};
/* With fewer clients that flood, the limit for each client is enough for their network. */
#define FEWEST_IN_SPREAD_FLOOD 3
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

static void find_thresholds(const struct meters *meters, size_t percent,
                            const uint64_t lowest[MEASURES], uint64_t thresholds[MEASURES]) {
    for (enum measure measure = 0; measure < MEASURES; measure++)
        thresholds[measure] =
            MAX(lowest[measure], OUTLIER_FACTOR * ordinary_percentile(meters, measure, percent));
}

static bool exceeds_any(const struct meter *meter, const uint64_t thresholds[MEASURES]) {
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (meter->peak[measure] > thresholds[measure])
            return true;
    return false;
}

bool mark_flooding_clients(struct traffic *traffic) {
    g_autoptr(GPtrArray) clients = meters_list(&traffic->meters[OF_CLIENT]);
    uint64_t thresholds[MEASURES];
    find_thresholds(&traffic->meters[OF_CLIENT], 50, CLIENT_THRESHOLDS, thresholds);
    struct id_table flooders_by_network = {0};
    for (guint i = 0; i < clients->len; i++) {
        struct meter *client = clients->pdata[i];
        client->is_flooding = exceeds_any(client, thresholds);
        if (client->is_flooding && client->parent_id)
            ++*id_table_add(&flooders_by_network, client->parent_id);
    }
    bool has_any_alone = false;
    for (guint i = 0; i < clients->len; i++) {
        struct meter *client = clients->pdata[i];
        client->floods_alone =
            client->is_flooding && client->parent_id &&
            id_table_get(&flooders_by_network, client->parent_id) < FEWEST_IN_SPREAD_FLOOD;
        has_any_alone |= client->floods_alone;
    }
    id_table_clear(&flooders_by_network);
    return has_any_alone;
}

struct floods mark_flooding_networks(struct traffic *traffic) {
    const struct meters *meters = &traffic->meters[OF_NETWORK];
    g_autoptr(GPtrArray) networks = meters_list(meters);
    g_autoptr(GPtrArray) clients = meters_list(&traffic->meters[OF_CLIENT]);
    uint64_t thresholds[MEASURES];
    find_thresholds(meters, networks->len >= ENOUGH_NETWORKS ? 90 : 50, NETWORK_THRESHOLDS,
                    thresholds);
    struct floods floods = {0};
    for (guint i = 0; i < networks->len; i++) {
        struct meter *network = networks->pdata[i];
        network->is_flooding = exceeds_any(network, thresholds);
        floods.networks += network->is_flooding;
        if (network->is_flooding)
            floods.network_peak = MAX(floods.network_peak, network->peak[ALL_IN_5_MINUTES]);
    }
    for (guint i = 0; i < clients->len; i++) {
        struct meter *client = clients->pdata[i];
        const struct meter *network = meters_find(meters, client->parent_id);
        client->is_flooding |= network && network->is_flooding;
        floods.clients += client->is_flooding;
    }
    return floods;
}
