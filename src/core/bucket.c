/*
 * Token and leaky buckets, and bans: levels that drain evenly.
 *
 * A bucket's level is its usage times the period. In that unit it drains by exactly `count` each
 * microsecond, so no fraction is ever lost. `amount` and `extra` are the level's two halves.
 */
#include "core/algorithm.h"

static wide level_of(const struct counter *counter) {
    return (wide)counter->amount << COUNTER_EXTRA_BITS | counter->extra;
}

static void set_level(struct counter *counter, wide level) {
    counter->amount = (uint64_t)(level >> COUNTER_EXTRA_BITS);
    counter->extra = (uint64_t)level & ((UINT64_C(1) << COUNTER_EXTRA_BITS) - 1);
}

static wide less(wide level, wide by) {
    return level > by ? level - by : 0;
}

static wide saturated(wide level, const struct rate *rate) {
    wide by_amount = product(LG_MAX_AMOUNT, rate->period_us);
    wide by_time = product(rate->count, MAX_DRAIN_TIME);
    wide most = by_amount < by_time ? by_amount : by_time;
    return level < most ? level : most;
}

static void bucket_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    wide level = less(level_of(counter), product(rate->count, now_us - counter->stamp_us));
    /* The level may date from a faster rate. */
    set_level(counter, saturated(level, rate));
}

static uint64_t bucket_used(const struct counter *counter, const struct rate *rate) {
    return divide_up(level_of(counter), (uint64_t)rate->period_us);
}

static int64_t bucket_wait(const struct counter *counter, const struct rate *rate,
                           uint64_t target) {
    return (int64_t)divide_up(level_of(counter) - product(target, rate->period_us), rate->count);
}

static void bucket_add(struct counter *counter, const struct check *check) {
    wide level = level_of(counter) + product(check->cost, check->rate.period_us);
    set_level(counter, saturated(level, &check->rate));
}

static void bucket_subtract(struct counter *counter, const struct check *check) {
    set_level(counter, less(level_of(counter), product(check->cost, check->rate.period_us)));
}

const struct algorithm_methods lg_bucket_methods = {
    .age = bucket_age,
    .used = bucket_used,
    .wait = bucket_wait,
    .add = bucket_add,
    .subtract = bucket_subtract,
};

const struct rate lg_ban_rate = {.algorithm = ALGORITHM_BAN};

static void ban_age(struct counter *ban, const struct rate *rate, int64_t now_us) {
    set_level(ban, less(level_of(ban), (uint64_t)(now_us - ban->stamp_us)));
}

const struct algorithm_methods lg_ban_methods = {.age = ban_age};

int64_t lg_ban_left(const struct counter *ban) {
    return (int64_t)level_of(ban);
}

void lg_ban_start(struct counter *ban, int64_t duration_us) {
    set_level(ban, (uint64_t)duration_us);
}
