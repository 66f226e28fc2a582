/*
 * Fixed windows and sliding counters. `amount` is the current window's sum. In a sliding counter,
 * `extra` is the previous window's sum.
 *
 * A reservation that does not fit in the current window moves the counter ahead. The two sums then
 * describe a later window and the one before it, and the high bits of `extra` say how many windows
 * ahead that is. Until that window begins, the counter is full, so nothing overtakes a reservation.
 */
#include "core/algorithm.h"

_Static_assert(MAX_RESERVED_WINDOWS >> (COUNTER_EXTRA_BITS - COUNTER_AMOUNT_BITS) == 0,
               "`extra` has room for the windows ahead");

static int64_t windows_ahead(const struct counter *counter) {
    return (int64_t)(counter->extra >> COUNTER_AMOUNT_BITS);
}

static uint64_t previous_sum(const struct counter *counter) {
    return counter->extra & PREVIOUS_SUM_MASK;
}

static void set_extra(struct counter *counter, int64_t ahead, uint64_t previous) {
    counter->extra = (uint64_t)ahead << COUNTER_AMOUNT_BITS | previous;
}

/* The time from the counter's stamp to the end of the window that the stamp is in. */
static int64_t window_rest(const struct counter *counter, const struct rate *rate) {
    return rate->period_us - counter->stamp_us % rate->period_us;
}

/* The time from the counter's stamp to the end of the window that `amount` describes. */
static int64_t time_to_end(const struct counter *counter, const struct rate *rate) {
    return window_rest(counter, rate) + windows_ahead(counter) * rate->period_us;
}

/* How many windows begin between the stamp and `later_us` after it. */
static int64_t windows_until(const struct counter *counter, const struct rate *rate,
                             int64_t later_us) {
    int64_t past_end = later_us - window_rest(counter, rate);
    return past_end < 0 ? 0 : 1 + past_end / rate->period_us;
}

/* Makes the sums describe the window that is `windows` after the stamp's, if that is a later one.
 */
static void move_sums(struct counter *counter, int64_t windows) {
    if (windows > windows_ahead(counter)) {
        set_extra(counter, windows_ahead(counter),
                  windows == windows_ahead(counter) + 1 ? counter->amount : 0);
        counter->amount = 0;
    }
}

static void move_to_turn(struct counter *counter, const struct check *check) {
    if (spending_delay(check) == 0 || check->cost == 0)
        return;
    int64_t windows =
        (int64_t)smaller((uint64_t)windows_until(counter, &check->rate, spending_delay(check)),
                         MAX_RESERVED_WINDOWS);
    move_sums(counter, windows);
    set_extra(counter, longer(windows, windows_ahead(counter)), previous_sum(counter));
}

static void sliding_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    int64_t windows = windows_until(counter, rate, now_us - counter->stamp_us);
    if (windows > 0) {
        move_sums(counter, windows);
        set_extra(counter, longer(0, windows_ahead(counter) - windows), previous_sum(counter));
    }
}

/* Subtracts `amount` from `*sum`, stopping at 0. Returns the part that was not subtracted. */
static uint64_t take_from(uint64_t *sum, uint64_t amount) {
    uint64_t taken = smaller(*sum, amount);
    *sum -= taken;
    return amount - taken;
}

static void sliding_subtract(struct counter *counter, const struct check *check) {
    const struct rate *rate = &check->rate;
    int64_t start = counter->stamp_us + time_to_end(counter, rate) - rate->period_us;
    int64_t newest_us = newest_to_give_back(counter, check);
    uint64_t left = check->cost;
    uint64_t previous = previous_sum(counter);
    if (newest_us >= start)
        left = take_from(&counter->amount, left);
    if (newest_us >= start - rate->period_us)
        take_from(&previous, left);
    /* Step back from a window that has no reservation left. Forgotten windows count as full. */
    int64_t ahead = windows_ahead(counter);
    for (; ahead > 0 && counter->amount == 0; ahead--) {
        counter->amount = previous;
        previous = rate->capacity;
    }
    set_extra(counter, ahead, previous);
}

/* A fixed window needs the previous sum only to step back from a reserved window. */
static void drop_previous_sum(struct counter *counter) {
    if (windows_ahead(counter) == 0)
        counter->extra = 0;
}

static void fixed_age(struct counter *counter, const struct rate *rate, int64_t now_us) {
    sliding_age(counter, rate, now_us);
    drop_previous_sum(counter);
}

static uint64_t fixed_used(const struct counter *counter, const struct rate *rate) {
    return counter->amount + (windows_ahead(counter) > 0 ? rate->capacity : 0);
}

static int64_t fixed_wait(const struct counter *counter, const struct rate *rate, uint64_t target) {
    return time_to_end(counter, rate) - (counter->amount <= target ? rate->period_us : 0);
}

static void fixed_add(struct counter *counter, const struct check *check) {
    move_to_turn(counter, check);
    counter->amount = smaller(counter->amount + check->cost, LG_MAX_AMOUNT);
}

static void fixed_subtract(struct counter *counter, const struct check *check) {
    sliding_subtract(counter, check);
    drop_previous_sum(counter);
}

const struct algorithm_methods lg_fixed_window_methods = {
    .age = fixed_age,
    .used = fixed_used,
    .wait = fixed_wait,
    .add = fixed_add,
    .subtract = fixed_subtract,
};

static uint64_t sliding_used(const struct counter *counter, const struct rate *rate) {
    if (windows_ahead(counter) > 0)
        return fixed_used(counter, rate);
    wide weighted = product(counter->extra, window_rest(counter, rate));
    return counter->amount + divide_down(weighted, (uint64_t)rate->period_us);
}

static void sliding_rewind(struct counter *counter, const struct rate *rate, int64_t now_us) {
    if (windows_ahead(counter) == 0) {
        counter->amount = smaller(sliding_used(counter, rate), LG_MAX_AMOUNT);
        counter->extra = 0;
    }
}

/*
 * The previous window's sum counts in proportion to the time left in the current window. Returns
 * the greatest time left at which a sum of `previous` counts for no more than `target`.
 */
static int64_t rest_at_weight(uint64_t previous, uint64_t target, const struct rate *rate) {
    return previous <= target
               ? rate->period_us
               : (int64_t)divide_down(product(target + 1, rate->period_us) - 1, previous);
}

static int64_t sliding_wait(const struct counter *counter, const struct rate *rate,
                            uint64_t target) {
    int64_t rest = time_to_end(counter, rate);
    if (counter->amount <= target)
        return rest - rest_at_weight(previous_sum(counter), target - counter->amount, rate);
    return rest + rate->period_us - rest_at_weight(counter->amount, target, rate);
}

static void sliding_add(struct counter *counter, const struct check *check) {
    move_to_turn(counter, check);
    bool is_ahead = windows_ahead(counter) > 0 || spending_delay(check) > 0;
    uint64_t used = is_ahead ? counter->amount : sliding_used(counter, &check->rate);
    counter->amount += smaller(check->cost, LG_MAX_AMOUNT - smaller(used, LG_MAX_AMOUNT));
}

bool lg_take_within_window(struct counter *counter, struct check *check, int64_t now_us) {
    const struct rate *rate = &check->rate;
    if (rate->algorithm != ALGORITHM_SLIDING_COUNTER || windows_ahead(counter) > 0 ||
        now_us < counter->stamp_us || check->cost == 0)
        return false;
    int64_t rest = window_rest(counter, rate) - (now_us - counter->stamp_us);
    if (rest <= 0)
        return false;
    uint64_t used = counter->amount + check->cost;
    if (counter->extra > 0)
        used += divide_down(product(counter->extra, rest), (uint64_t)rate->period_us);
    if (used > rate->capacity)
        return false;
    counter->stamp_us = now_us;
    counter->amount += check->cost;
    set_take_verdict(check, used, 0,
                     rest + rate->period_us - rest_at_weight(counter->amount, 0, rate), now_us);
    return true;
}

const struct algorithm_methods lg_sliding_counter_methods = {
    .age = sliding_age,
    .rewind = sliding_rewind,
    .used = sliding_used,
    .wait = sliding_wait,
    .add = sliding_add,
    .subtract = sliding_subtract,
};
