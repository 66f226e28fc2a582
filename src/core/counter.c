#include "core/counter.h"

#include "core/algorithm.h"

static const struct algorithm_methods *const METHODS[] = {
    [ALGORITHM_TOKEN_BUCKET] = &lg_bucket_methods,
    [ALGORITHM_LEAKY_BUCKET] = &lg_bucket_methods,
    [ALGORITHM_FIXED_WINDOW] = &lg_fixed_window_methods,
    [ALGORITHM_SLIDING_LOG] = &lg_sliding_log_methods,
    [ALGORITHM_SLIDING_COUNTER] = &lg_sliding_counter_methods,
    [ALGORITHM_QUOTA] = &lg_quota_methods,
    [ALGORITHM_IN_FLIGHT] = &lg_lease_methods,
    [ALGORITHM_BAN] = &lg_ban_methods,
};

bool lg_counter_advance(struct counter *counter, const struct rate *rate, int64_t now_us) {
    const struct algorithm_methods *methods = METHODS[rate->algorithm];
    bool rewound = now_us < counter->stamp_us - CLOCK_TOLERANCE;
    if (rewound) {
        if (methods->rewind)
            methods->rewind(counter, rate, now_us);
        counter->stamp_us = now_us;
    }
    now_us = longer(now_us, counter->stamp_us);
    methods->age(counter, rate, now_us);
    counter->stamp_us = now_us;
    return rewound;
}

void lg_counter_judge(const struct counter *counter, struct check *check, uint64_t cost) {
    const struct rate *rate = &check->rate;
    const struct algorithm_methods *methods = METHODS[rate->algorithm];
    uint64_t used = methods->used(counter, rate);
    int64_t wait = 0;
    if (cost > rate->capacity)
        wait = LG_NEVER;
    else if (used + cost > rate->capacity)
        wait = rate->algorithm == ALGORITHM_IN_FLIGHT
                   ? IN_FLIGHT_RETRY_HINT
                   : methods->wait(counter, rate, rate->capacity - cost);

    bool has_queue = rate->algorithm == ALGORITHM_LEAKY_BUCKET && used > 0;
    int64_t delay = has_queue ? methods->wait(counter, rate, 0) : 0;
    if (check->operation == OPERATION_RESERVE) {
        delay = longer(delay, wait);
        wait = delay <= check->max_delay_us && delay != LG_NEVER ? 0 : delay;
        check->verdict.at_us = counter->stamp_us;
    } else if (has_queue) {
        wait = longer(wait, delay - check->max_delay_us);
    }
    check->verdict.allowed = wait == 0;
    check->verdict.retry_after_us = wait;
    check->verdict.delay_us = wait == 0 ? delay : 0;
}

void lg_counter_judge_renewal(const struct counter *counter, struct check *check) {
    if (!check->is_still_held && !lg_lease_is_held(counter, check->lease))
        check->verdict = (struct verdict){.retry_after_us = LG_NEVER};
}

void lg_counter_apply(struct counter *counter, const struct check *check) {
    const struct algorithm_methods *methods = METHODS[check->rate.algorithm];
    switch (check->operation) {
    case OPERATION_TAKE:
    case OPERATION_CHARGE:
    case OPERATION_RESERVE:
        methods->add(counter, check);
        break;
    case OPERATION_REFUND:
    case OPERATION_RELEASE:
    case OPERATION_CANCEL:
        methods->subtract(counter, check);
        break;
    case OPERATION_RENEW:
        lg_lease_renew(counter, check);
        break;
    case OPERATION_RESET:
    case OPERATION_CLEAR:
        counter->amount = counter->extra = counter->ring.length = 0;
        break;
    case OPERATION_HOLD:
        if (check->rate.algorithm == ALGORITHM_LEAKY_BUCKET)
            lg_bucket_fill_for(counter, &check->rate, check->ban_us);
        break;
    case OPERATION_PEEK:
    case OPERATION_BAN:
    case OPERATION_UNBAN:
    case OPERATION_BLOCK:
        break;
    }
}

static int64_t time_of(const struct counter *counter, const struct rate *rate) {
    return rate->algorithm == ALGORITHM_QUOTA ? rate->window.now_us : counter->stamp_us;
}

bool lg_refund_may_lift_ban(const struct counter *counter, const struct check *check,
                            int64_t banned_us) {
    const struct rate *rate = &check->rate;
    const struct algorithm_methods *methods = METHODS[rate->algorithm];
    uint64_t used = methods->used(counter, rate);
    int64_t age_us = time_of(counter, rate) - check->charged_at_us;
    return used > 0 && check->cost > 0 && used + check->cost > rate->capacity &&
           banned_us <= longer(check->ban_us, methods->wait(counter, rate, 0)) &&
           (age_us < 0 || banned_us + age_us >= check->ban_us);
}

void lg_counter_describe(const struct counter *counter, struct check *check) {
    const struct rate *rate = &check->rate;
    const struct algorithm_methods *methods = METHODS[rate->algorithm];
    uint64_t used = methods->used(counter, rate);
    check->verdict.used = used;
    check->verdict.remaining = rate->capacity - smaller(used, rate->capacity);
    check->verdict.reset_after_us = used > 0 ? methods->wait(counter, rate, 0) : 0;
    check->verdict.at_us = time_of(counter, rate);
    if (check->wants_refill_time && check->verdict.remaining < rate->capacity)
        check->verdict.refill_after_us =
            methods->wait(counter, rate, rate->capacity - check->verdict.remaining - 1);
}

uint64_t lg_remote_used(const struct check *check, struct remote_counter remote) {
    struct counter counter = {check->verdict.at_us, remote.amount, remote.extra, {0}};
    return algorithm_has_ring(check->rate.algorithm)
               ? remote.amount
               : METHODS[check->rate.algorithm]->used(&counter, &check->rate);
}

void lg_counter_take(struct counter *counter, struct check *check, int64_t now_us) {
    if (!check->wants_refill_time && (lg_take_small_token(counter, check, now_us) ||
                                      lg_take_within_window(counter, check, now_us)))
        return;
    check->verdict = (struct verdict){0};
    lg_counter_advance(counter, &check->rate, now_us);
    lg_counter_judge(counter, check, check->cost);
    if (check->verdict.allowed)
        lg_counter_apply(counter, check);
    lg_counter_describe(counter, check);
}
