/*
 * Has the store decide an admission. Most admissions need one decision, and three kinds need more.
 *
 * A request whose key is in its body may first peek at its other rules, so that a client who is
 * over those is refused before Lifeguard holds its body.
 *
 * A request under both a leaky bucket and an in_flight rule takes its slots only after the queue.
 * Otherwise a few waiting requests would hold every slot while the upstream has nothing to do. Its
 * first decision checks those slots with a cost of 0, which finds a ban. A client's own slots are
 * not postponed for a queue that it shares with others, because they stop it from filling that.
 *
 * A queued request under `obey_retry_after` is checked for a hold when its turn comes; see hold.c.
 */
#include "core/assert.h"
#include "engine/admission.h"
#include "engine/growing_ban.h"
#include "engine/hold.h"
#include "engine/observe.h"
#include "engine/settle.h"

enum outcome admission_outcome(const struct admission *admission) {
    enum outcome outcome = OUTCOME_ALLOWED;
    for (size_t i = 0; i < admission->call.count; i++) {
        const struct check *check = &admission->call.checks[i];
        if (check->verdict.allowed || check->shadow)
            continue;
        if (!check->verdict.unknown)
            return OUTCOME_REFUSED;
        outcome = OUTCOME_STORE_DOWN;
    }
    return outcome;
}

static bool is_postponed(const struct check *check) {
    return check->rate.algorithm == ALGORITHM_IN_FLIGHT && check->cost == 0;
}

/* Only a request that Lifeguard forwards has both a queue and slots of its own. */
static void postpone_slots(struct admission *admission) {
    if (!admission->is_unserved || admission->call.count < 2)
        return;
    struct check *end = admission->call.checks + admission->call.count;
    int queue_breadth = -1;
    for (const struct check *check = admission->call.checks; check < end; check++)
        if (check->rate.algorithm == ALGORITHM_LEAKY_BUCKET && !check->shadow)
            queue_breadth = MAX(queue_breadth, check->sharing.breadth);
    for (struct check *check = admission->call.checks; queue_breadth >= 0 && check < end; check++) {
        if (check->rate.algorithm == ALGORITHM_IN_FLIGHT && check->rate.capacity > 0 &&
            check->sharing.breadth >= queue_breadth) {
            check->cost = 0;
            admission->awaits_slots = true;
        }
    }
}

/* A request that uses no tokens passes even if its client is in debt. */
static void admit_free_checks(struct admission *admission) {
    for (size_t i = 0; i < admission->call.count; i++) {
        struct check *check = &admission->call.checks[i];
        if (!admission->receipts[i].is_free)
            continue;
        check->shadow = admission->receipts[i].is_shadow;
        check->verdict.allowed = true;
        check->verdict.retry_after_us = check->verdict.delay_us = 0;
    }
}

static void note_cost(struct admission *admission, size_t index, enum outcome outcome) {
    struct check *check = &admission->call.checks[index];
    struct receipt *receipt = &admission->receipts[index];
    bool has_taken = index < admission->call.count && result_of(check, outcome) == RESULT_ALLOWED;
    receipt->is_only_recorded = receipt->usage_key_size > 0 && !has_taken &&
                                check->operation == OPERATION_TAKE && outcome == OUTCOME_ALLOWED;
    receipt->final_cost = has_taken || receipt->is_only_recorded ? check->cost : 0;
    bool is_estimate = receipt->cost.kind != COST_FIXED && admission->kind == ADMISSION_OF_REQUEST;
    if (check_asks_for_room(check))
        correct_retry_time(receipt->granted, check, is_estimate ? 1 : check->cost);
    if ((has_taken && check->cost > 0) || check->operation == OPERATION_CHARGE ||
        check->operation == OPERATION_REFUND || check_forgets_usage(check))
        note_overage(&receipt->granted, check);
}

static void take_verdicts(struct admission *admission) {
    struct store *store = admission->engine->store;
    admit_free_checks(admission);
    admission->phase = ADMISSION_DECIDED;
    admission->clock_offset_us = store->clock_offset(store, &admission->call);
    enum outcome outcome = admission_outcome(admission);
    for (size_t i = 0; i < admission_receipt_count(admission); i++)
        note_cost(admission, i, outcome);
    admission->awaits_recheck = outcome == OUTCOME_ALLOWED && admission->is_unserved &&
                                hold_may_apply(admission) &&
                                lg_checks_delay(admission->call.checks, admission->call.count) > 0;
    if (!admission_is_provisional(admission) || outcome != OUTCOME_ALLOWED)
        observe_decision(admission, outcome);
}

static void end_later_decision(struct admission *admission) {
    admission->phase = ADMISSION_DECIDED;
    enum outcome outcome = admission_outcome(admission);
    if (outcome != OUTCOME_ALLOWED) {
        admission->awaits_slots = admission->awaits_recheck = false;
        settle_refused_after_queue(admission);
    }
    if (!admission_is_provisional(admission))
        observe_decision(admission, outcome);
}

static void end_decision(struct admission *admission) {
    (admission->owns_slots ? end_later_decision : take_verdicts)(admission);
}

static void on_ban_grown(void *context) {
    struct admission *admission = context;
    if (--admission->growing_bans > 0)
        return;
    end_decision(admission);
    admission->on_decided(admission);
}

/*
 * A refusal must state the ban's full length, so it waits for that. Returns true if it is decided.
 */
static bool grow_bans_and_end(struct admission *admission) {
    for (size_t i = 0; i < admission->call.count; i++) {
        struct check *check = &admission->call.checks[i];
        const struct receipt *receipt = &admission->receipts[i];
        bool pardons = check->operation == OPERATION_RESET || check->operation == OPERATION_UNBAN;
        if (pardons && receipt->obeys_retry_after)
            hold_forget(admission->engine, check);
        if ((pardons || check->verdict.lifts_ban) && receipt->ban_steps)
            forget_bans(admission->engine, check);
        if (!check->verdict.starts_ban || !receipt->ban_steps)
            continue;
        check->verdict.starts_ban = false;
        admission->growing_bans += !grow_ban(
            admission->engine, (struct growing_ban){check, receipt->ban_steps, receipt->rule_serial,
                                                    on_ban_grown, admission});
    }
    if (admission->growing_bans == 0)
        end_decision(admission);
    return admission->growing_bans == 0;
}

/* A refused peek stands for a refused take, unless the take would have started a ban. */
static void take_head_verdicts(struct admission *admission) {
    bool is_refused = admission_outcome(admission) == OUTCOME_REFUSED;
    for (size_t i = 0; i < admission->call.count; i++) {
        struct check *check = &admission->call.checks[i];
        check->operation = OPERATION_TAKE;
        is_refused &= check->verdict.allowed || !check->ban_us || check->verdict.banned_us > 0;
    }
    admission->awaits_slots = admission->call.is_precheck = false;
    if (is_refused)
        take_verdicts(admission);
    else
        admission->phase = ADMISSION_NEEDS_BODY;
}

static bool take_slot_verdicts(struct admission *admission) {
    const struct check *answered = admission->later_call.checks;
    for (size_t i = 0; i < admission->call.count; i++)
        if (is_postponed(&admission->call.checks[i]))
            admission->call.checks[i] = *answered++;
    admission->awaits_slots = false;
    return grow_bans_and_end(admission);
}

static void on_answer(struct store_call *call) {
    struct admission *admission = (struct admission *)call;
    if (grow_bans_and_end(admission))
        admission->on_decided(admission);
}

static void on_head_answer(struct store_call *call) {
    struct admission *admission = (struct admission *)call;
    take_head_verdicts(admission);
    admission->on_decided(admission);
}

static void on_slot_answer(struct store_call *call) {
    struct admission *admission = admission_of_later_call(call);
    if (take_slot_verdicts(admission))
        admission->on_decided(admission);
}

/* Returns true if the store has answered already. */
static bool run(struct admission *admission, struct store_call *call,
                void (*done)(struct store_call *)) {
    struct store *store = admission->engine->store;
    admission->phase = ADMISSION_DECIDING;
    call->has_time = false;
    call->done = done;
    return call->count == 0 || store->run(store, call);
}

static bool decide_head(struct admission *admission) {
    admission->has_checked_head = admission->call.is_precheck = true;
    for (size_t i = 0; i < admission->call.count; i++)
        admission->call.checks[i].operation = OPERATION_PEEK;
    if (!run(admission, &admission->call, on_head_answer))
        return false;
    take_head_verdicts(admission);
    return true;
}

static bool decide_slots(struct admission *admission) {
    struct store_call *call = &admission->later_call;
    admission->began_ns = monotonic_ns();
    call->checks = g_renew(struct check, call->checks, admission->call.count);
    call->count = 0;
    for (size_t i = 0; i < admission->call.count; i++) {
        if (!is_postponed(&admission->call.checks[i]))
            continue;
        struct check *check = &call->checks[call->count++];
        *check = admission->call.checks[i];
        check->cost = 1;
    }
    return run(admission, call, on_slot_answer) && take_slot_verdicts(admission);
}

static void take_recheck(struct admission *admission) {
    admission->awaits_recheck = admission->held_us > 0;
    /* The wait in the queue is no part of the decision's time. */
    admission->began_ns = monotonic_ns();
    end_later_decision(admission);
}

static void on_rechecked(struct admission *admission) {
    take_recheck(admission);
    admission->on_decided(admission);
}

static void on_hold_found(struct admission *admission) {
    admission->phase = ADMISSION_ADMITTED;
    admission->on_decided(admission);
}

bool admission_find_hold(struct admission *admission, void (*on_decided)(struct admission *)) {
    ASSERT(admission->phase == ADMISSION_ADMITTED);
    admission->on_decided = on_decided;
    admission->phase = ADMISSION_DECIDING;
    if (!hold_find(admission, on_hold_found))
        return false;
    admission->phase = ADMISSION_ADMITTED;
    return true;
}

static bool recheck(struct admission *admission) {
    admission->phase = ADMISSION_DECIDING;
    if (!hold_recheck(admission, on_rechecked))
        return false;
    take_recheck(admission);
    return true;
}

bool admission_decide(struct admission *admission, void (*on_decided)(struct admission *)) {
    admission->on_decided = on_decided;
    if (admission->phase == ADMISSION_PAST_QUEUE)
        return admission->awaits_recheck ? recheck(admission) : decide_slots(admission);
    /* Only now has `clients` stopped growing, and so moving. */
    for (size_t i = 0; i < admission->call.count; i++)
        admission->call.checks[i].client = admission_client(admission, i).data;
    postpone_slots(admission);
    if (admission->phase == ADMISSION_NEEDS_BODY)
        return decide_head(admission);
    ASSERT(admission->phase == ADMISSION_MATCHED);
    return run(admission, &admission->call, on_answer) && grow_bans_and_end(admission);
}
