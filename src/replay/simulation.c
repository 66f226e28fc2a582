#include "replay/simulation.h"

#include "engine/named_check.h"
#include "stores/memory/table.h"

static bool run_at_log_time(struct store *store, struct store_call *call) {
    struct simulation *simulation = (struct simulation *)store;
    call->has_time = true;
    call->time_us = simulation->now_us;
    return simulation->memory.store.run(&simulation->memory.store, call);
}

/* The offset is 0, because a log's times are already Unix time. */
static int64_t clock_offset(const struct store *store, const struct store_call *call) {
    return 0;
}

static int64_t wall_time(const struct store *store) {
    return ((const struct simulation *)store)->now_us;
}

struct simulation *simulation_new(struct policy *policy, size_t memory) {
    struct simulation *simulation = g_new(struct simulation, 1);
    *simulation = (struct simulation){.store = {run_at_log_time, wall_time, clock_offset, false},
                                      .policy = policy,
                                      .engine = engine_new(&simulation->store, NULL, 0)};
    engine_set_policy(simulation->engine, policy);
    if (lg_memory_store_open(&simulation->memory, memory) != LG_OK)
        g_error("out of memory");
    return simulation;
}

void simulation_free(struct simulation *simulation) {
    if (!simulation)
        return;
    admission_finish(&simulation->admission, 0);
    admission_free(&simulation->admission);
    engine_free(simulation->engine);
    lg_memory_store_close(&simulation->memory);
    buffer_free(&simulation->requester);
    g_free(simulation);
}

/* The previous admission is finished only now, because the caller reads it after simulate(). */
static void begin_admission(struct simulation *simulation) {
    admission_finish(&simulation->admission, 0);
    admission_begin(&simulation->admission, simulation->engine);
    simulation->error = (struct request_error){0};
}

/* Calls that pass or fail together are on consecutive lines, and share one admission. */
static void add_call_to_group(struct simulation *simulation, const struct log_entry *entry) {
    struct span key[MAX_KEY_SOURCES];
    for (size_t i = 0; i < entry->headers.count; i++)
        key[i] = entry->headers.items[i].value;
    struct named_check named = {.operation = entry->operation,
                                .rule = policy_rule(simulation->policy, entry->texts[LOG_RULE]),
                                .key = key,
                                .key_size = entry->headers.count,
                                .plan = entry->texts[LOG_PLAN].data,
                                .cost = entry->cost,
                                .charged_at_us = LG_ANY_TIME};
    if (simulation->calls_in_group++ == 0) {
        begin_admission(simulation);
        admission_begin_call(&simulation->admission, ADMISSION_INTERNAL);
    }
    simulation->unknown_calls += !named.rule;
    if (named.rule && named.rule->algorithm != ALGORITHM_IN_FLIGHT && !simulation->error.status)
        simulation->error = admission_add_named(&simulation->admission, &named);
    if (simulation->error.status)
        simulation->admission.call.count = 0;
}

static bool counts_by_status(const struct admission *admission) {
    for (size_t i = 0; i < admission_receipt_count(admission); i++)
        if (admission->receipts[i].counted_statuses)
            return true;
    return false;
}

static enum replay_result decide(struct simulation *simulation, const struct log_entry *entry) {
    struct admission *admission = &simulation->admission;
    simulation->now_us = MAX(simulation->now_us, entry->time_us);
    if (entry_is_call(entry)) {
        add_call_to_group(simulation, entry);
        if (entry->is_with_next && simulation->calls_in_group < MAX_CHECKS_IN_A_CALL)
            return REPLAY_NOT_A_REQUEST;
    } else {
        begin_admission(simulation);
        entry_describe(entry, &simulation->request, &simulation->logged);
        admission_request_head(admission, &simulation->request);
        simulation->error = admission->error;
    }
    simulation->calls_in_group = 0;
    if (!simulation->error.status)
        admission_decide(admission, NULL);
    if (entry->operation != OPERATION_TAKE)
        return REPLAY_NOT_A_REQUEST;
    if (simulation->error.status)
        return admission->is_denied ? REPLAY_REFUSED : REPLAY_INVALID;
    if (admission_outcome(admission) != OUTCOME_ALLOWED)
        return REPLAY_REFUSED;
    if (entry->status && counts_by_status(admission))
        admission_response_head(admission, entry->status, (struct headers){0});
    for (size_t i = 0; i < admission->call.count; i++)
        if (!admission->call.checks[i].verdict.allowed)
            return REPLAY_SHADOW_REFUSED;
    return REPLAY_ALLOWED;
}

enum replay_result simulate(struct simulation *simulation, const struct log_entry *entry) {
    enum replay_result result = decide(simulation, entry);
    if (result != REPLAY_NOT_A_REQUEST)
        simulation->counts[result]++;
    return result;
}

uint64_t simulation_requests(const struct simulation *simulation) {
    uint64_t requests = 0;
    for (enum replay_result result = 0; result < REPLAY_RESULTS; result++)
        requests += simulation->counts[result];
    return requests;
}

bool simulation_has_evicted(const struct simulation *simulation) {
    return lg_table_statistics(simulation->memory.table).evictions > 0;
}

struct keyed_client client_of_check(const struct simulation *simulation, size_t index) {
    return (struct keyed_client){&simulation->admission.receipts[index].rule->key,
                                 admission_client(&simulation->admission, index)};
}

struct keyed_client client_of_entry(struct simulation *simulation, const struct log_entry *entry) {
    static struct source sources[] = {{.kind = SOURCE_IP}, {.kind = SOURCE_CUSTOMER}};
    static const struct key BY_ADDRESS = {.sources = &sources[0], .source_count = 1};
    static const struct key BY_CUSTOMER = {.sources = &sources[1], .source_count = 1};
    struct admission *admission = &simulation->admission;
    if (entry_is_call(entry))
        return admission->call.count > 0 ? client_of_check(simulation, 0)
                                         : (struct keyed_client){NULL, SPAN("no key")};
    struct span customer =
        span_first(identity_caller(&admission->facts.identity)->name, MAX_KEY_SIZE);
    buffer_clear(&simulation->requester);
    if (customer.size > 0)
        key_add_value(&simulation->requester, customer);
    else
        key_add_ip(&simulation->requester, &admission->facts);
    return (struct keyed_client){customer.size > 0 ? &BY_CUSTOMER : &BY_ADDRESS,
                                 buffer_span(&simulation->requester)};
}
