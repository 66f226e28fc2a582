/* Calendar quotas. `amount` is the current window's sum, and `extra` its end in Unix seconds. */
#include "core/algorithm.h"

/*
 * The counter keeps its window until that window's stored end. So setting the clock back, say to
 * yesterday, does not give the client a fresh quota. An end that is much further away than a window
 * is long was stored while the clock was wrong. Its usage then counts for the present window.
 */
static void quota_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    int64_t left_us = (int64_t)counter->extra * LG_SECOND - rate->window.now_us;
    if (left_us <= 0)
        counter->amount = 0;
    if (left_us <= 0 || left_us > rate->period_us + rate->period_us / 16 + LG_DAY)
        counter->extra = (uint64_t)(rate->window.end_us / LG_SECOND);
}

static int64_t quota_wait(const struct counter *counter, const struct rate *rate, uint64_t target) {
    return (int64_t)counter->extra * LG_SECOND - rate->window.now_us;
}

static uint64_t quota_used(const struct counter *counter, const struct rate *rate) {
    return counter->amount;
}

static void quota_add(struct counter *counter, const struct check *check) {
    counter->amount = smaller(counter->amount + check->cost, LG_MAX_AMOUNT);
}

static void quota_subtract(struct counter *counter, const struct check *check) {
    if (check->charged_at_us >= check->rate.window.start_us)
        counter->amount -= smaller(counter->amount, check->cost);
}

const struct algorithm_methods lg_quota_methods = {
    .age = quota_age,
    .used = quota_used,
    .wait = quota_wait,
    .add = quota_add,
    .subtract = quota_subtract,
};
