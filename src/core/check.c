#include "core/check.h"

#include <endian.h>
#include <sodium.h>

#include "core/arithmetic.h"

struct scope lg_scope(const void *name, size_t name_size, enum algorithm algorithm,
                      int64_t period_us) {
    uint64_t numbers[] = {htole64(algorithm), htole64((uint64_t)period_us)};
    struct scope scope;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof scope.bytes);
    crypto_generichash_update(&state, (const unsigned char *)numbers, sizeof numbers);
    crypto_generichash_update(&state, name, name_size);
    crypto_generichash_final(&state, scope.bytes, sizeof scope.bytes);
    return scope;
}

int64_t lg_check_refund_time(const struct check *check, uint64_t cost) {
    const struct rate *rate = &check->rate;
    const struct verdict *verdict = &check->verdict;
    if (rate->algorithm != ALGORITHM_LEAKY_BUCKET || cost > rate->capacity || rate->count == 0)
        return verdict->at_us;
    int64_t own_us = (int64_t)divide_up(product(cost, rate->period_us), rate->count);
    return verdict->at_us + longer(0, verdict->reset_after_us - own_us);
}

bool lg_check_matters_more(const struct check *a, const struct check *b) {
    if (a->verdict.allowed != b->verdict.allowed)
        return !a->verdict.allowed;
    if (!a->verdict.allowed)
        return a->verdict.retry_after_us > b->verdict.retry_after_us;
    /* Prefer a rate limit: the free in-flight slots say nothing about a client's allowance. */
    bool a_in_flight = a->rate.algorithm == ALGORITHM_IN_FLIGHT;
    bool b_in_flight = b->rate.algorithm == ALGORITHM_IN_FLIGHT;
    if (a_in_flight != b_in_flight)
        return b_in_flight;
    return a->verdict.remaining < b->verdict.remaining;
}

const struct check *lg_checks_reported(const struct check *checks, size_t count) {
    const struct check *reported = NULL;
    for (size_t i = 0; i < count; i++)
        if (!checks[i].shadow && !checks[i].verdict.unknown &&
            (!reported || lg_check_matters_more(&checks[i], reported)))
            reported = &checks[i];
    return reported;
}

int64_t lg_checks_delay(const struct check *checks, size_t count) {
    int64_t delay = 0;
    for (size_t i = 0; i < count; i++)
        if (!checks[i].shadow)
            delay = longer(delay, checks[i].verdict.delay_us);
    return delay;
}
