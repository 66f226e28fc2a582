/*
 * The last five minutes' requests are kept in one ring. Each adds to its meters when it arrives,
 * and is subtracted from each measure when it becomes as old as that measure's period. So a peak is
 * the exact count in the busiest period, wherever that period begins.
 */
#include "replay/traffic.h"

#include "policy/rules/facts.h"
#include "policy/rules/ranges.h"

#define RING_SIZE ((uint64_t)1 << 20)
#define NO_METER UINT32_MAX

/* The period of each enum measure. The last is the longest. */
static const int64_t PERIODS_US[] = {10 * LG_SECOND, LG_MINUTE, 5 * LG_MINUTE, LG_MINUTE,
                                     5 * LG_MINUTE};

struct recent_request {
    int64_t time_us;
    uint32_t meters[METER_KINDS]; /* their indexes */
    bool is_page;
};

struct recent_requests {
    uint64_t end;
    uint64_t starts[MEASURES];
    struct recent_request ring[RING_SIZE];
};

static bool counts_in(const struct recent_request *request, enum measure measure) {
    return request->is_page || measure < PAGES_IN_A_MINUTE;
}

static void subtract(struct traffic *traffic, const struct recent_request *request,
                     enum measure measure) {
    for (enum meter_kind kind = 0; kind < METER_KINDS; kind++) {
        if (request->meters[kind] == NO_METER)
            continue;
        struct meter *meter = meter_at(&traffic->meters[kind], request->meters[kind]);
        meter->current[measure] -= counts_in(request, measure);
        if (measure == MEASURES - 1)
            traffic->meters[kind].idle_count += --meter->recent == 0;
    }
}

/* It also leaves room in the ring for one more. */
static void subtract_old_requests(struct traffic *traffic, struct recent_requests *recent) {
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        for (uint64_t *start = &recent->starts[measure]; *start < recent->end; ++*start) {
            const struct recent_request *request = &recent->ring[*start % RING_SIZE];
            bool is_old = request->time_us <= traffic->last_us - PERIODS_US[measure];
            if (!is_old && recent->end - *start < RING_SIZE)
                break;
            traffic->is_too_busy |= !is_old;
            subtract(traffic, request, measure);
        }
    }
}

static struct meter *add_to_meter(struct traffic *traffic, struct recent_request *request,
                                  enum meter_kind kind, uint64_t id, uint64_t parent_id) {
    struct meters *meters = &traffic->meters[kind];
    request->meters[kind] = meters_add(meters, id, parent_id);
    struct meter *meter = meter_at(meters, request->meters[kind]);
    meters->idle_count -= meter->recent++ == 0;
    meter->requests += meter->requests < UINT32_MAX;
    for (enum measure measure = 0; measure < MEASURES; measure++) {
        meter->current[measure] += counts_in(request, measure);
        meter->peak[measure] = MAX(meter->peak[measure], meter->current[measure]);
    }
    return meter;
}

static uint64_t id_of_range(struct range range) {
    return id_of((struct span){(const char *)&range, sizeof range});
}

struct measuring {
    struct facts facts;
    struct ranges cloudflare;
    GString *name;
    bool is_only_for_networks;
    struct recent_requests recent;
};

static void add_request(struct traffic *traffic, struct measuring *measuring) {
    const struct identity *identity = &measuring->facts.identity;
    const struct request *request = measuring->facts.request;
    struct span reading = reading_at(&measuring->facts.readings, 0);
    struct recent_request *recent = &measuring->recent.ring[measuring->recent.end++ % RING_SIZE];
    *recent = (struct recent_request){
        traffic->last_us, {NO_METER, NO_METER, NO_METER}, !is_asset(reading)};
    struct span name = request->logged->peer_name;
    uint64_t client = name.size > 0
                          ? id_of(name)
                          : id_of_range(client_range_of(identity->settings, identity->address));
    /* A limit on one of Cloudflare's networks would refuse everyone who comes through it. */
    uint64_t network = name.size > 0 || ranges_contain(measuring->cloudflare, identity->address)
                           ? 0
                           : id_of_range(network_of(identity->settings, identity->address));
    const struct meter *known =
        measuring->is_only_for_networks ? meters_find(&traffic->meters[OF_CLIENT], client) : NULL;
    if (network && !(known && known->floods_alone))
        add_to_meter(traffic, recent, OF_NETWORK, network, 0);
    if (measuring->is_only_for_networks)
        return;
    add_to_meter(traffic, recent, OF_CLIENT, client, network);
    struct endpoint_traffic *endpoint =
        recent->is_page ? endpoint_of_request(traffic->endpoints, request, reading, measuring->name)
                        : NULL;
    if (endpoint && endpoint->id != client) {
        endpoint->requests++;
        endpoint->clients +=
            add_to_meter(traffic, recent, OF_ENDPOINT, endpoint->id ^ client, client)->requests ==
            1;
    }
}

static void read_logs(struct traffic *traffic, const struct policy *policy, struct logs *logs,
                      bool is_only_for_networks) {
    struct arena *arena = arena_new();
    g_autofree struct measuring *measuring = g_new0(struct measuring, 1);
    measuring->cloudflare = ranges_named(arena, "cloudflare");
    measuring->is_only_for_networks = is_only_for_networks;
    measuring->name = g_string_new(NULL);
    identity_begin(&measuring->facts.identity, &policy->identity, NULL);
    for (const struct log_entry *entry; (entry = logs_next(logs));) {
        if (entry_is_call(entry))
            continue;
        struct logged logged;
        struct request request;
        entry_describe(entry, &request, &logged);
        facts_set_request(&measuring->facts, &request);
        traffic->first_us = traffic->requests++ ? traffic->first_us : entry->time_us;
        traffic->last_us = MAX(traffic->last_us, entry->time_us);
        subtract_old_requests(traffic, &measuring->recent);
        add_request(traffic, measuring);
    }
    g_string_free(measuring->name, TRUE);
    facts_free(&measuring->facts);
    arena_free(arena);
}

void traffic_measure(struct traffic *traffic, const struct policy *policy, struct logs *logs) {
    *traffic = (struct traffic){.endpoints = endpoints_new()};
    read_logs(traffic, policy, logs, false);
}

void traffic_measure_networks_again(struct traffic *traffic, const struct policy *policy,
                                    struct logs *logs) {
    meters_clear(&traffic->meters[OF_NETWORK]);
    traffic->meters[OF_NETWORK] = (struct meters){0};
    traffic->requests = 0;
    traffic->last_us = 0;
    read_logs(traffic, policy, logs, true);
}

void traffic_free(struct traffic *traffic) {
    g_hash_table_unref(traffic->endpoints);
    for (enum meter_kind kind = 0; kind < METER_KINDS; kind++)
        meters_clear(&traffic->meters[kind]);
}
