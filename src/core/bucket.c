/*
 * Token buckets, leaky buckets and bans. Each is a level that drains at a constant rate.
 *
 * A bucket's level is its usage times the period in microseconds. In that unit it drains by exactly
 * `count` each microsecond, so no fraction is ever lost. The level is stored in two parts: `amount`
 * is the whole units used, and `extra` is the remainder. For example, 2.5 tokens used under a
 * period of one second are `amount` 2 and `extra` 500,000. A change of period therefore keeps the
 * whole units.
 *
 * A reservation is added at once, and its turn comes when the bucket has drained far enough.
 */
#include "core/algorithm.h"

static wide level_of(const struct counter *counter, const struct rate *rate) {
    return product(counter->amount, rate->period_us) +
           smaller(counter->extra, (uint64_t)rate->period_us - 1);
}

static void set_level(struct counter *counter, const struct rate *rate, wide level) {
    counter->amount = divide_down(level, (uint64_t)rate->period_us);
    counter->extra = (uint64_t)(level - product(counter->amount, rate->period_us));
}

static wide less(wide level, wide by) {
    return level > by ? level - by : 0;
}

/* Caps the level at LG_MAX_AMOUNT units, and at what the bucket drains in MAX_DRAIN_TIME. */
static wide saturated(wide level, const struct rate *rate) {
    wide by_amount = product(LG_MAX_AMOUNT, rate->period_us);
    wide by_time = product(rate->count, MAX_DRAIN_TIME);
    wide most = by_amount < by_time ? by_amount : by_time;
    return level < most ? level : most;
}

static void bucket_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    wide level = less(level_of(counter, rate), product(rate->count, now_us - counter->stamp_us));
    /* If the limit has been lowered, the stored level may be above the new cap. */
    set_level(counter, rate, saturated(level, rate));
}

static uint64_t bucket_used(const struct counter *counter, const struct rate *rate) {
    return counter->amount + (counter->extra > 0);
}

static int64_t bucket_wait(const struct counter *counter, const struct rate *rate,
                           uint64_t target) {
    return (int64_t)divide_up(level_of(counter, rate) - product(target, rate->period_us),
                              rate->count);
}

static void bucket_add(struct counter *counter, const struct check *check) {
    const struct rate *rate = &check->rate;
    /* If another limit has set a later turn, the cost must not drain before that. */
    int64_t delay_us = spending_delay(check);
    if (delay_us > 0 && check->cost > 0 && bucket_wait(counter, rate, 0) < delay_us)
        lg_bucket_fill_for(counter, rate, delay_us);
    counter->amount += check->cost;
    wide level = level_of(counter, rate);
    if (saturated(level, rate) < level)
        set_level(counter, rate, saturated(level, rate));
}

/*
 * Whether a later request has been given a turn. That request keeps its time, so if the level fell,
 * the next one to arrive would get the same time.
 */
static bool has_later_turn(const struct counter *counter, const struct check *check) {
    const struct rate *rate = &check->rate;
    int64_t until_turn_us =
        check->charged_at_us == LG_ANY_TIME ? 0 : check->charged_at_us - counter->stamp_us;
    if (rate->algorithm == ALGORITHM_TOKEN_BUCKET)
        return check->operation == OPERATION_CANCEL &&
               bucket_used(counter, rate) > rate->capacity &&
               bucket_wait(counter, rate, rate->capacity) > until_turn_us;
    if (bucket_used(counter, rate) == 0)
        return false;
    int64_t after_turn_us = bucket_wait(counter, rate, 0) - until_turn_us;
    return after_turn_us > 0 &&
           product(rate->count, after_turn_us - 1) >= product(check->cost, rate->period_us);
}

static void bucket_subtract(struct counter *counter, const struct check *check) {
    const struct rate *rate = &check->rate;
    if (!has_later_turn(counter, check))
        set_level(counter, rate,
                  less(level_of(counter, rate), product(check->cost, rate->period_us)));
}

void lg_bucket_fill_for(struct counter *counter, const struct rate *rate, int64_t duration_us) {
    wide level = saturated(product(rate->count, duration_us), rate);
    if (level > level_of(counter, rate))
        set_level(counter, rate, level);
}

const struct algorithm_methods lg_bucket_methods = {
    .age = bucket_age,
    .used = bucket_used,
    .wait = bucket_wait,
    .add = bucket_add,
    .subtract = bucket_subtract,
};

/* The largest level for the fast path. The sum of two such levels still fits in 64 bits. */
#define SMALL_LEVEL (UINT64_C(1) << 62)

bool lg_take_small_token(struct counter *counter, struct check *check, int64_t now_us) {
    const struct rate *rate = &check->rate;
    uint64_t period = (uint64_t)rate->period_us;
    if (rate->algorithm != ALGORITHM_TOKEN_BUCKET ||
        product(rate->capacity, rate->period_us) > SMALL_LEVEL || check->cost > rate->capacity ||
        counter->amount + (counter->extra > 0) > rate->capacity || counter->extra >= period ||
        now_us < counter->stamp_us || rate->count == 0)
        return false;
    uint64_t level = (uint64_t)less(counter->amount * period + counter->extra,
                                    product(rate->count, now_us - counter->stamp_us));
    uint64_t wanted = level + check->cost * period;
    uint64_t full = rate->capacity * period;
    level = wanted <= full ? wanted : level;
    *counter = (struct counter){now_us, level / period, level % period, {0}};
    set_take_verdict(check, bucket_used(counter, rate),
                     wanted <= full ? 0 : (int64_t)divide_up(wanted - full, rate->count),
                     (int64_t)((level + rate->count - 1) / rate->count), now_us);
    return true;
}

const struct rate lg_ban_rate = {.algorithm = ALGORITHM_BAN};

static void ban_age(struct counter *ban, const struct rate *rate, int64_t now_us) {
    lg_ban_start(ban, longer(0, lg_ban_left(ban) - (now_us - ban->stamp_us)));
}

const struct algorithm_methods lg_ban_methods = {.age = ban_age};

/* The time left is too large for one field: `amount` holds its high bits and `extra` the rest. */
int64_t lg_ban_left(const struct counter *ban) {
    return (int64_t)(ban->amount << COUNTER_EXTRA_BITS | ban->extra);
}

void lg_ban_start(struct counter *ban, int64_t duration_us) {
    ban->amount = (uint64_t)duration_us >> COUNTER_EXTRA_BITS;
    ban->extra = (uint64_t)duration_us & ((UINT64_C(1) << COUNTER_EXTRA_BITS) - 1);
}
