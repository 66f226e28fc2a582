/* The public calls that decide. They validate, translate and ask the table. */
#include <errno.h>
#include <string.h>

#include "core/arithmetic.h"
#include "library/handles.h"

/* Enough to hide the wait for memory, few enough to stay in the cache. */
#define BATCH_STEP 32

static lg_status read_clock(const lg_store *store, int64_t *now_us) {
    *now_us = store->config.clock ? store->config.clock(store->config.context)
                                  : steady_clock_now(store->steady);
    return *now_us >= 0 && *now_us <= MAX_TIME ? LG_OK : LG_ERROR_CLOCK;
}

static lg_status validate(const lg_check *given) {
    if (!given->limit || (!given->key && given->key_size > 0))
        return LG_ERROR_ARGUMENT;
    return given->cost <= LG_MAX_AMOUNT ? LG_OK : LG_ERROR_AMOUNT;
}

static lg_status validate_decision(const lg_decision *decision) {
    if (!decision)
        return LG_ERROR_ARGUMENT;
    return struct_size_is_valid(decision->size, FIRST_DECISION_SIZE) ? LG_OK : LG_ERROR_SIZE;
}

static void translate(const lg_check *given, enum operation operation, struct check *check) {
    check->operation = operation;
    check->shadow = false;
    check->rate = given->limit->rate;
    check->scope = given->limit->scope;
    check->client = given->key ? given->key : "";
    check->client_size = given->key_size;
    check->cost = given->cost;
    check->max_delay_us = LG_NEVER;
    check->ban_us = 0;
}

static void report(const struct check *check, size_t index, void *theirs, size_t their_size) {
    const struct verdict *verdict = &check->verdict;
    lg_decision ours = {
        .size = their_size,
        .allowed = verdict->allowed,
        .capacity = check->rate.capacity,
        .remaining = verdict->remaining,
        .retry_after_us = verdict->retry_after_us,
        .reset_after_us = verdict->reset_after_us,
        .delay_us = verdict->delay_us,
        .at_us = verdict->at_us,
        .index = index,
    };
    if (their_size == sizeof ours) {
        memcpy(theirs, &ours, sizeof ours);
        return;
    }
    memset(theirs, 0, their_size);
    memcpy(theirs, &ours, smaller(their_size, sizeof ours));
}

/* `time_us` is a refund's time of charge, or the longest delay that a take accepts. */
static lg_status run_one(enum operation operation, lg_check given, int64_t time_us,
                         lg_decision *decision) {
    bool only_answers = operation == OPERATION_TAKE || operation == OPERATION_PEEK;
    int64_t now_us;
    lg_status status = validate(&given);
    if (status == LG_OK && (decision || only_answers))
        status = validate_decision(decision);
    if (status == LG_OK)
        status = read_clock(given.limit->store, &now_us);
    if (status != LG_OK)
        return status;
    struct check check;
    translate(&given, operation, &check);
    check.charged_at_us = check.max_delay_us = time_us;
    lg_table_run(given.limit->store->table, &check, 1, now_us);
    if (decision)
        report(&check, 0, decision, decision->size);
    return LG_OK;
}

lg_status lg_take(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                  lg_decision *decision) {
    return run_one(OPERATION_TAKE, (lg_check){limit, key, key_size, cost}, LG_NEVER, decision);
}

lg_status lg_peek(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                  lg_decision *decision) {
    return run_one(OPERATION_PEEK, (lg_check){limit, key, key_size, cost}, LG_NEVER, decision);
}

lg_status lg_charge(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                    lg_decision *decision) {
    return run_one(OPERATION_CHARGE, (lg_check){limit, key, key_size, cost}, LG_NEVER, decision);
}

lg_status lg_refund(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                    int64_t charged_at_us, lg_decision *decision) {
    return run_one(OPERATION_REFUND, (lg_check){limit, key, key_size, cost}, charged_at_us,
                   decision);
}

lg_status lg_reset(const lg_limit *limit, const void *key, size_t key_size) {
    return run_one(OPERATION_RESET, (lg_check){limit, key, key_size, 0}, LG_NEVER, NULL);
}

static void let_time_pass(const lg_store *store, int64_t duration_us) {
    if (store->config.sleep) {
        store->config.sleep(store->config.context, duration_us);
        return;
    }
    struct timespec left = {duration_us / LG_SECOND, duration_us % LG_SECOND * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

lg_status lg_wait(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                  int64_t timeout_us, lg_decision *decision) {
    if (timeout_us < 0)
        return LG_ERROR_ARGUMENT;
    lg_check given = {limit, key, key_size, cost};
    int64_t started_us = -1;
    for (int64_t waited_us = 0;;) {
        lg_status status = run_one(OPERATION_TAKE, given, timeout_us - waited_us, decision);
        if (status != LG_OK)
            return status;
        if (decision->allowed) {
            if (decision->delay_us > 0)
                let_time_pass(limit->store, decision->delay_us);
            decision->delay_us = 0;
            return LG_OK;
        }
        if (started_us < 0)
            started_us = decision->at_us;
        /* Sleeps are summed as well, in case the caller's clock stands still. */
        waited_us = longer(waited_us, decision->at_us - started_us);
        /* Behind a leaky bucket, the whole backlog goes first. */
        int64_t needed_us = limit->rate.algorithm == ALGORITHM_LEAKY_BUCKET
                                ? decision->reset_after_us
                                : decision->retry_after_us;
        if (decision->retry_after_us == LG_NEVER || needed_us > timeout_us - waited_us)
            return LG_OK;
        let_time_pass(limit->store, decision->retry_after_us);
        waited_us += decision->retry_after_us;
    }
}

struct check_array {
    const void *items;
    size_t count;
    size_t stride;
};

static lg_status array_read(struct check_array array, size_t index, lg_check *given) {
    const char *item = (const char *)array.items + index * array.stride;
    if (array.stride != sizeof *given)
        return lg_struct_read(given, sizeof *given, FIRST_CHECK_SIZE, item, array.stride);
    memcpy(given, item, sizeof *given);
    return LG_OK;
}

/* All are validated before any is taken, so that an error has changed nothing. */
static lg_status array_validate(struct check_array array, lg_store **store, int64_t *now_us) {
    if (!array.items)
        return LG_ERROR_ARGUMENT;
    for (size_t i = 0; i < array.count; i++) {
        lg_check given;
        lg_status status = array_read(array, i, &given);
        if (status == LG_OK)
            status = validate(&given);
        if (status != LG_OK)
            return status;
        if (i > 0 && given.limit->store != *store)
            return LG_ERROR_CHECKS;
        *store = given.limit->store;
    }
    return read_clock(*store, now_us);
}

static void array_translate(struct check_array array, size_t first, size_t count,
                            struct check *checks) {
    for (size_t i = 0; i < count; i++) {
        lg_check given;
        array_read(array, first + i, &given);
        translate(&given, OPERATION_TAKE, &checks[i]);
    }
}

static void report_each(const struct check *checks, size_t first, size_t count, lg_decision *each,
                        size_t stride) {
    for (size_t i = 0; i < count; i++)
        report(&checks[i], first + i, (char *)each + (first + i) * stride, stride);
}

lg_status lg_take_all(const lg_check *given, size_t count, size_t check_stride,
                      lg_decision *decision, lg_decision *each, size_t each_stride) {
    if (count == 0 || count > LG_MAX_CHECKS)
        return LG_ERROR_CHECKS;
    if (each && !struct_size_is_valid(each_stride, FIRST_DECISION_SIZE))
        return LG_ERROR_SIZE;
    struct check_array array = {given, count, check_stride};
    lg_store *store = NULL;
    int64_t now_us;
    lg_status status = validate_decision(decision);
    if (status == LG_OK)
        status = array_validate(array, &store, &now_us);
    if (status != LG_OK)
        return status;

    struct check checks[LG_MAX_CHECKS];
    array_translate(array, 0, count, checks);
    lg_table_run(store->table, checks, count, now_us);
    if (each)
        report_each(checks, 0, count, each, each_stride);
    const struct check *reported = lg_checks_reported(checks, count);
    report(reported, (size_t)(reported - checks), decision, decision->size);
    decision->delay_us = lg_checks_delay(checks, count);
    return LG_OK;
}

lg_status lg_take_batch(const lg_check *given, size_t count, size_t check_stride, lg_decision *each,
                        size_t each_stride) {
    if (count == 0)
        return LG_OK;
    if (!each)
        return LG_ERROR_ARGUMENT;
    if (!struct_size_is_valid(each_stride, FIRST_DECISION_SIZE))
        return LG_ERROR_SIZE;
    struct check_array array = {given, count, check_stride};
    lg_store *store = NULL;
    int64_t now_us;
    lg_status status = array_validate(array, &store, &now_us);
    if (status != LG_OK)
        return status;

    for (size_t first = 0; first < count; first += BATCH_STEP) {
        struct check checks[BATCH_STEP];
        size_t step = smaller(count - first, BATCH_STEP);
        array_translate(array, first, step, checks);
        lg_table_run_each(store->table, checks, step, now_us);
        report_each(checks, first, step, each, each_stride);
    }
    return LG_OK;
}
