#include "core/rate.h"

#include "core/arithmetic.h"

lg_status lg_rate_validate(const struct rate *rate) {
    if (rate->count > LG_MAX_AMOUNT || rate->capacity > LG_MAX_AMOUNT)
        return LG_ERROR_AMOUNT;
    if (rate->period_us < LG_MIN_PERIOD || rate->period_us > LG_MAX_PERIOD)
        return LG_ERROR_PERIOD;
    if (rate->algorithm == ALGORITHM_SLIDING_LOG && rate->count > LG_MAX_LOG_COUNT)
        return LG_ERROR_LOG_COUNT;
    if (algorithm_is_bucket(rate->algorithm) &&
        product(rate->capacity, rate->period_us) > product(rate->count, MAX_DRAIN_TIME))
        return LG_ERROR_DRAIN_TIME;
    return LG_OK;
}
