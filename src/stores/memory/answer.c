/*
 * src/core does the arithmetic of one counter. This file adds bans, and requests with several
 * checks. lg_answer_all() makes three passes over those. The first judges them all and spends
 * nothing. The second spends, if the request has passed. The third starts or lifts bans, which
 * comes last so that a ban from one check cannot affect another check of the same request.
 */
#include "stores/memory/answer.h"

#include "core/arithmetic.h"

static bool same_counter(const struct check *a, const struct check *b) {
    return a->fingerprint[0] == b->fingerprint[0] && a->fingerprint[1] == b->fingerprint[1];
}

void lg_access_counter(struct counter_access *access, struct locked_table table,
                       const struct check *check, const struct rate *rate) {
    access->now_us = table.now_us;
    access->has_changed = false;
    table.methods->begin(access, table.table, fingerprint_of(check, rate->algorithm));
    access->rewound = lg_counter_advance(&access->unpacked.counter, rate, table.now_us);
}

int64_t lg_find_ban(struct locked_table table, const struct check *check) {
    if (!table.methods->may_have_ban(table.table, check->fingerprint[0], table.now_us))
        return 0;
    struct counter_access access;
    lg_access_counter(&access, table, check, &lg_ban_rate);
    int64_t left = lg_ban_left(&access.unpacked.counter);
    if (access.rewound)
        table.methods->save(&access, left, 1.0F);
    return left;
}

void lg_set_ban(struct locked_table table, const struct check *check, int64_t duration_us) {
    struct counter_access access;
    lg_access_counter(&access, table, check, &lg_ban_rate);
    lg_ban_start(&access.unpacked.counter, duration_us);
    access.has_changed = true;
    table.methods->save(&access, duration_us, 1.0F);
}

static void judge(struct locked_table table, struct counter_access *access, struct check *check,
                  uint64_t cost, int64_t banned_us) {
    struct verdict *verdict = &check->verdict;
    *verdict = (struct verdict){.allowed = true};
    if (check->operation == OPERATION_REFUND && check->ban_us > 0 && banned_us > 0)
        verdict->may_lift_ban = lg_refund_may_lift_ban(&access->unpacked.counter, check, banned_us);
    if (check->operation == OPERATION_RENEW)
        lg_counter_judge_renewal(&access->unpacked.counter, check);
    if (!check_asks_for_room(check))
        return;
    lg_counter_judge(&access->unpacked.counter, check, cost);
    /* A slot that is not recorded would not count, so it is refused. */
    if (check->rate.algorithm == ALGORITHM_IN_FLIGHT && check->operation == OPERATION_TAKE &&
        verdict->allowed && !table.methods->can_add_leases(access, cost)) {
        *verdict = (struct verdict){.retry_after_us = IN_FLIGHT_RETRY_HINT};
        check->ban_us = 0;
    }
    if (banned_us > 0)
        *verdict = (struct verdict){.retry_after_us = longer(verdict->retry_after_us, banned_us)};
}

static void add_ban_to_verdict(struct verdict *verdict, int64_t banned_us) {
    verdict->banned_us = banned_us;
    verdict->remaining = 0;
    verdict->reset_after_us = longer(verdict->reset_after_us, banned_us);
    if (!verdict->allowed)
        verdict->retry_after_us = longer(verdict->retry_after_us, banned_us);
}

/* Starts or lifts a ban as the answered check requires. `banned_us` is the ban before the check. */
static void update_ban(struct locked_table table, struct check *check, int64_t banned_us) {
    struct verdict *verdict = &check->verdict;
    verdict->lifts_ban = verdict->may_lift_ban && verdict->remaining >= check->cost;
    if (check->operation == OPERATION_RESET || check->operation == OPERATION_UNBAN ||
        verdict->lifts_ban) {
        if (banned_us > 0)
            lg_set_ban(table, check, 0);
        return;
    }
    bool extends_ban =
        check->operation == OPERATION_BLOCK ||
        (check->operation == OPERATION_HOLD && check->rate.algorithm != ALGORITHM_LEAKY_BUCKET);
    if (check->operation == OPERATION_BAN || (extends_ban && check->ban_us > banned_us)) {
        banned_us = check->ban_us;
        lg_set_ban(table, check, banned_us);
    }
    bool earns_ban = check->operation == OPERATION_TAKE
                         ? !verdict->allowed && verdict->retry_after_us != LG_NEVER
                         : check->operation == OPERATION_CHARGE && verdict->remaining == 0;
    if (banned_us == 0 && earns_ban && check->ban_us > 0) {
        /* The ban covers the retry time, or the first request after it would start a new ban. */
        banned_us = longer(check->ban_us, verdict->retry_after_us);
        verdict->starts_ban = true;
        lg_set_ban(table, check, banned_us);
    }
    if (banned_us > 0)
        add_ban_to_verdict(verdict, banned_us);
}

/* Carries out a judged check, completes its verdict and stores the counter. */
static void conclude(struct locked_table table, struct counter_access *access, struct check *check,
                     bool request_passes) {
    struct verdict *verdict = &check->verdict;
    bool applies = check_spends_if_allowed(check) ? request_passes && verdict->allowed
                                                  : check->operation != OPERATION_PEEK;
    if (applies) {
        bool adds = check_spends_if_allowed(check) || check->operation == OPERATION_CHARGE;
        if (adds && check->cost > 0 && algorithm_has_ring(check->rate.algorithm))
            table.methods->grow_ring(access,
                                     usage_ratio_of(access->unpacked.counter.amount + check->cost,
                                                    check->rate.capacity));
        lg_counter_apply(&access->unpacked.counter, check);
        access->has_changed = check->rate.algorithm != ALGORITHM_IN_FLIGHT;
    }
    lg_counter_describe(&access->unpacked.counter, check);
    /*
     * A refused take is stored too, so that the TTL follows the current limit if that has changed.
     * A take that can never pass, as under a limit of 0, is not stored, so the usage is still there
     * if the limit is raised again.
     */
    if (applies || access->rewound ||
        (check->operation == OPERATION_TAKE && verdict->retry_after_us != LG_NEVER)) {
        uint64_t capacity = check->rate.capacity;
        table.methods->save(access, verdict->reset_after_us,
                            usage_ratio_of(capacity - verdict->remaining, capacity));
    }
}

__attribute__((noinline)) void lg_answer_one(struct locked_table table, struct check *check) {
    int64_t banned_us = lg_find_ban(table, check);
    struct counter_access access;
    lg_access_counter(&access, table, check, &check->rate);
    judge(table, &access, check, check->cost, banned_us);
    conclude(table, &access, check, true);
    update_ban(table, check, banned_us);
}

/* Several checks on one counter need room for all their costs. */
static uint64_t joint_cost(const struct check *checks, size_t count, const struct check *check) {
    uint64_t cost = 0;
    for (size_t i = 0; i < count; i++)
        if (check_asks_for_room(&checks[i]) && same_counter(&checks[i], check))
            cost += checks[i].cost;
    return cost;
}

/* Storing one counter may move or evict another, so each pass looks its counters up again. */
void lg_answer_all(struct locked_table table, struct check *checks, size_t count, bool may_share,
                   bool may_pass) {
    bool passes = may_pass;
    int64_t turn_us = 0;
    struct counter_access access;
    for (struct check *check = checks; check < checks + count; check++) {
        int64_t banned_us = lg_find_ban(table, check);
        lg_access_counter(&access, table, check, &check->rate);
        judge(table, &access, check,
              may_share && !check->has_own_counter ? joint_cost(checks, count, check) : check->cost,
              banned_us);
        passes &= check->verdict.allowed || check->shadow;
        if (check->operation == OPERATION_RESERVE)
            turn_us = longer(turn_us, check->verdict.at_us + check->verdict.delay_us);
        if (access.rewound) {
            /* The clock went back. Store the moved counter now, without spending. */
            struct check peek = *check;
            peek.operation = OPERATION_PEEK;
            conclude(table, &access, &peek, false);
        }
    }
    for (struct check *check = checks; check < checks + count; check++) {
        lg_access_counter(&access, table, check, &check->rate);
        if (check->operation == OPERATION_RESERVE)
            check->verdict.delay_us = turn_us - access.unpacked.counter.stamp_us;
        conclude(table, &access, check, passes);
        if (!passes)
            check->verdict.delay_us = 0;
    }
    for (struct check *check = checks; check < checks + count; check++) {
        /* A later check may have spent from the same counter, so read what remains again. */
        if (may_share && !check->has_own_counter) {
            lg_access_counter(&access, table, check, &check->rate);
            lg_counter_describe(&access.unpacked.counter, check);
        }
        update_ban(table, check, lg_find_ban(table, check));
    }
}
