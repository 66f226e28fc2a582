#include "engine/settle.h"

#include "base/log.h"

/* Twice a renewal may come late before the lease is lost. */
#define RENEWALS_PER_LEASE 3

/* In an admitted request, only a shadow's check can have been refused. */
static bool has_spent(const struct decision *decision, size_t index) {
    const struct check *check = &decision->call.checks[index];
    return check->operation == OPERATION_TAKE && check->verdict.allowed && !check->verdict.unknown;
}

static bool holds_slot(const struct decision *decision, size_t index) {
    return decision->call.checks[index].rate.algorithm == ALGORITHM_IN_FLIGHT &&
           has_spent(decision, index);
}

static void amend(struct engine *engine, const struct decision *decision, size_t index,
                  enum operation operation, uint64_t cost, int64_t ban_us) {
    struct check check = decision->call.checks[index];
    check.operation = operation;
    check.cost = cost;
    check.ban_us = ban_us;
    check.charged_at_us = check.verdict.at_us;
    if (check.rate.algorithm == ALGORITHM_QUOTA)
        engine_set_window(engine, &check, &decision->reasons[index]);
    engine->store->run(engine->store, &(struct store_call){.checks = &check, .count = 1});
}

static bool is_counted(const struct rule *rule, int status) {
    return !rule->counted_statuses || (status < STATUS_LIMIT && rule->counted_statuses[status]);
}

void settle_response(struct engine *engine, struct decision *decision, int status,
                     struct fields fields) {
    for (size_t i = 0; i < decision->call.count; i++) {
        struct reason *reason = &decision->reasons[i];
        if (has_spent(decision, i) && !is_counted(reason->rule, status)) {
            reason->awaits_cost = false;
            amend(engine, decision, i, OPERATION_REFUND, decision->call.checks[i].cost, 0);
        }
    }
    settle_cost(engine, decision, fields);
    for (size_t i = 0; i < decision->call.count; i++) {
        const struct rule *rule = decision->reasons[i].rule;
        if (rule->counted_statuses && rule->ban_us && has_spent(decision, i) &&
            is_counted(rule, status))
            amend(engine, decision, i, OPERATION_CHARGE, 0, rule->ban_us);
    }
}

void settle_undo(struct engine *engine, struct decision *decision) {
    for (size_t i = 0; i < decision->call.count; i++)
        if (has_spent(decision, i) && !holds_slot(decision, i))
            amend(engine, decision, i, OPERATION_REFUND, decision->call.checks[i].cost, 0);
}

void settle_refused(struct engine *engine, struct decision *decision) {
    for (size_t i = 0; i < decision->call.count; i++) {
        const struct check *check = &decision->call.checks[i];
        if (check->operation == OPERATION_TAKE && check->cost > 0)
            amend(engine, decision, i, OPERATION_CHARGE, check->cost, 0);
    }
}

bool settle_awaits_cost(const struct decision *decision) {
    for (size_t i = 0; i < decision->call.count; i++)
        if (decision->reasons[i].awaits_cost && has_spent(decision, i))
            return true;
    return false;
}

void settle_cost(struct engine *engine, struct decision *decision, struct fields fields) {
    for (size_t i = 0; i < decision->call.count; i++) {
        struct reason *reason = &decision->reasons[i];
        const struct field *field = reason->awaits_cost && has_spent(decision, i)
                                        ? fields_find(fields, reason->rule->cost_header)
                                        : NULL;
        uint64_t cost;
        if (!field)
            continue;
        if (!span_to_number(field->value, LG_MAX_AMOUNT, &cost)) {
            LOG_SELDOM("rule '%s': the upstream's %s is not a whole number, so 'cost' stands",
                       reason->rule->name, reason->rule->cost_header.data);
            continue;
        }
        reason->awaits_cost = false;
        uint64_t taken = decision->call.checks[i].cost;
        if (cost > taken)
            amend(engine, decision, i, OPERATION_CHARGE, cost - taken, 0);
        else if (cost < taken)
            amend(engine, decision, i, OPERATION_REFUND, taken - cost, 0);
    }
}

int64_t settle_renewal_interval(const struct decision *decision) {
    int64_t interval_us = LG_NEVER;
    for (size_t i = 0; i < decision->call.count; i++)
        if (holds_slot(decision, i))
            interval_us =
                MIN(interval_us, decision->call.checks[i].rate.period_us / RENEWALS_PER_LEASE);
    return interval_us;
}

static void send_for_slots(struct engine *engine, const struct decision *decision,
                           enum operation operation) {
    for (size_t i = 0; i < decision->call.count; i++)
        if (holds_slot(decision, i))
            amend(engine, decision, i, operation, 1, 0);
}

void settle_renew(struct engine *engine, struct decision *decision) {
    send_for_slots(engine, decision, OPERATION_RENEW);
}

void settle_release(struct engine *engine, struct decision *decision) {
    send_for_slots(engine, decision, OPERATION_RELEASE);
}
