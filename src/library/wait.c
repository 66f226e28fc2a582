/* The public calls that reserve a turn, wait for it and give it up. */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/arithmetic.h"
#include "library/checks.h"
#include "stores/memory/clock.h"

lg_status lg_reserve(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                     int64_t max_delay_us, lg_decision *decision) {
    lg_check check = {limit, key, key_size, cost};
    return decision ? lg_run_single(LG_RESERVE, check, max_delay_us, 0, decision)
                    : LG_ERROR_ARGUMENT;
}

lg_status lg_cancel(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                    const lg_decision *reserved) {
    lg_status status = lg_validate_decision(reserved);
    if (status != LG_OK || !reserved->allowed)
        return status;
    return lg_run_single(LG_CANCEL, (lg_check){limit, key, key_size, cost},
                         reserved->at_us + reserved->delay_us, 0, NULL);
}

void lg_interrupt(lg_limit *limit, bool is_interrupted) {
    if (!limit)
        return;
    int kept = errno;
    limit->is_interrupted = is_interrupted;
    syscall(SYS_futex, &limit->is_interrupted, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    errno = kept;
}

/* Returns false if it is interrupted. */
static bool let_time_pass(const lg_limit *limit, int64_t duration_us) {
    const lg_store_config *config = &limit->store->config;
    if (config->sleep && !limit->is_interrupted) {
        config->sleep(config->context, duration_us);
        return !limit->is_interrupted;
    }
    int64_t end_us = clock_read_us(CLOCK_MONOTONIC) + duration_us;
    for (int64_t left_us = duration_us; left_us > 0 && !limit->is_interrupted;
         left_us = end_us - clock_read_us(CLOCK_MONOTONIC)) {
        struct timespec left = timespec_of(left_us);
        syscall(SYS_futex, &limit->is_interrupted, FUTEX_WAIT_PRIVATE, 0, &left, NULL, 0);
    }
    return !limit->is_interrupted;
}

/* Sleeps until the reserved turn. If a hold has begun meanwhile, it gives the turn up as refused.
 */
static lg_status await_turn(lg_check check, lg_decision *turn) {
    lg_decision after = LG_DECISION_INIT;
    lg_status status = let_time_pass(check.limit, turn->delay_us)
                           ? lg_peek(check.limit, check.key, check.key_size, 0, &after)
                           : LG_ERROR_INTERRUPTED;
    if (status == LG_OK && after.held_us == 0) {
        turn->at_us += turn->delay_us;
        turn->reset_after_us = after.reset_after_us;
        turn->remaining = after.remaining;
        turn->delay_us = 0;
        return LG_OK;
    }
    lg_cancel(check.limit, check.key, check.key_size, check.cost, turn);
    *turn = after;
    return status;
}

static lg_status wait_for(lg_check check, int64_t timeout_us, lg_decision *turn) {
    int64_t started_us = -1;
    for (int64_t waited_us = 0;;) {
        lg_status status =
            lg_run_single(LG_RESERVE, check, longer(timeout_us - waited_us, 0), 0, turn);
        if (started_us < 0)
            started_us = turn->at_us;
        if (status == LG_OK && turn->delay_us > 0) {
            waited_us += turn->delay_us;
            status = await_turn(check, turn);
        }
        if (status != LG_OK || turn->allowed)
            return status;
        /* Use the clock or the sum of the sleeps, whichever is more: a caller's clock may stop. */
        waited_us = longer(waited_us, turn->at_us - started_us);
        if (turn->retry_after_us == LG_NEVER || turn->retry_after_us > timeout_us - waited_us)
            return LG_OK;
        if (!let_time_pass(check.limit, turn->retry_after_us))
            return LG_ERROR_INTERRUPTED;
        waited_us += turn->retry_after_us;
    }
}

lg_status lg_wait(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                  int64_t timeout_us, lg_decision *decision) {
    lg_status status = timeout_us < 0 ? LG_ERROR_ARGUMENT : lg_validate_decision(decision);
    lg_decision turn = LG_DECISION_INIT;
    if (status == LG_OK)
        status = wait_for((lg_check){limit, key, key_size, cost}, timeout_us, &turn);
    if (status == LG_OK)
        lg_struct_write(decision, decision->size, &turn, sizeof turn);
    return status;
}
