/* The public calls that make decisions. Each validates its arguments, and calls the store. */
#include "core/arithmetic.h"
#include "library/checks.h"

/* A longer batch goes to the store in parts of this many checks. */
#define BATCH_PART ((size_t)64)

static lg_status run_in_store(const lg_store *store, struct store_call *call) {
    lg_status status = call->has_time ? LG_OK : lg_read_callers_clock(store, call);
    if (status != LG_OK)
        return status;
    store->counters->run(store->counters, call);
    return call->error;
}

lg_status lg_run(const lg_request *request, lg_decision *decision, lg_decision *each,
                 size_t each_stride) {
    struct translated_request translated;
    lg_status status = lg_translate_request(request, &translated);
    if (status == LG_OK)
        status = lg_validate_results(decision, each, each_stride);
    if (status == LG_OK)
        status = run_in_store(translated.store, &translated.call);
    if (status == LG_OK)
        lg_report_request(&translated, decision, each, each_stride);
    return status;
}

__attribute__((noinline)) lg_status lg_run_single(lg_operation operation, lg_check check,
                                                  int64_t time_us, uint64_t lease,
                                                  lg_decision *decision) {
    lg_request request = {sizeof request, operation, 0, &check, 1, sizeof check, time_us, lease};
    lg_decision unwanted = LG_DECISION_INIT;
    return lg_run(&request, decision ? decision : &unwanted, NULL, 0);
}

/* A fast path for lg_run(), for the call that is made for every request. */
__attribute__((flatten)) lg_status lg_take(const lg_limit *limit, const void *key, size_t key_size,
                                           uint64_t cost, lg_decision *decision) {
    lg_check given = {limit, key, key_size, cost};
    lg_status status = lg_validate_check(&given);
    if (status == LG_OK)
        status = lg_validate_decision(decision);
    if (status != LG_OK)
        return status;
    if (limit->has_addresses || limit_has_slots(limit))
        return lg_run_single(LG_TAKE, given, 0, 0, decision);
    struct check check;
    lg_translate_check(&given, &check, NULL);
    status = run_in_store(limit->store, &(struct store_call){.checks = &check, .count = 1});
    if (status == LG_OK)
        lg_report_check(&check, 0, decision, decision->size);
    return status;
}

lg_status lg_peek(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                  lg_decision *decision) {
    return decision ? lg_run_single(LG_PEEK, (lg_check){limit, key, key_size, cost}, 0, 0, decision)
                    : LG_ERROR_ARGUMENT;
}

lg_status lg_charge(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                    lg_decision *decision) {
    return lg_run_single(LG_CHARGE, (lg_check){limit, key, key_size, cost}, 0, 0, decision);
}

lg_status lg_refund(const lg_limit *limit, const void *key, size_t key_size, uint64_t cost,
                    int64_t charged_at_us, lg_decision *decision) {
    return lg_run_single(LG_REFUND, (lg_check){limit, key, key_size, cost}, charged_at_us, 0,
                         decision);
}

lg_status lg_reset(const lg_limit *limit, const void *key, size_t key_size) {
    return lg_run_single(LG_RESET, (lg_check){limit, key, key_size, 0}, 0, 0, NULL);
}

lg_status lg_hold(const lg_limit *limit, const void *key, size_t key_size, int64_t duration_us) {
    return lg_run_single(LG_HOLD, (lg_check){limit, key, key_size, 0}, duration_us, 0, NULL);
}

lg_status lg_renew(const lg_limit *limit, const void *key, size_t key_size, uint64_t lease,
                   lg_decision *decision) {
    return lg_run_single(LG_RENEW, (lg_check){limit, key, key_size, 1}, 0, lease, decision);
}

lg_status lg_release(const lg_limit *limit, const void *key, size_t key_size, uint64_t lease,
                     lg_decision *decision) {
    return lg_run_single(LG_RELEASE, (lg_check){limit, key, key_size, 1}, 0, lease, decision);
}

lg_status lg_take_all(const lg_check *checks, size_t count, size_t check_stride,
                      lg_decision *decision, lg_decision *each, size_t each_stride) {
    lg_request request = {sizeof request, LG_TAKE, 0, checks, count, check_stride, 0, 0};
    return lg_run(&request, decision, each, each_stride);
}

__attribute__((flatten)) lg_status lg_take_batch(const lg_check *given, size_t count,
                                                 size_t check_stride, lg_decision *each,
                                                 size_t each_stride) {
    if (count == 0)
        return LG_OK;
    if (!each)
        return LG_ERROR_ARGUMENT;
    if (!struct_size_is_valid(each_stride, FIRST_DECISION_SIZE))
        return LG_ERROR_SIZE;
    lg_status status = lg_validate_array(given, count, check_stride);
    for (size_t i = 0; status == LG_OK && i < count; i++)
        if (limit_has_slots(array_item(given, check_stride, i)->limit))
            status = LG_ERROR_OPERATION;

    struct check checks[BATCH_PART];
    char addresses[BATCH_PART][ADDRESS_PART_SIZE];
    /* The call keeps the time of its first part, so the whole batch is decided at one instant. */
    struct store_call call = {.checks = checks, .is_batch = true};
    for (size_t first = 0; status == LG_OK && first < count; first += call.count) {
        call.count = smaller(count - first, BATCH_PART);
        for (size_t i = 0; i < call.count; i++) {
            const lg_check *item = array_item(given, check_stride, first + i);
            lg_translate_check(item, &checks[i], item->limit->has_addresses ? addresses[i] : NULL);
        }
        status = run_in_store(given->limit->store, &call);
        for (size_t i = 0; status == LG_OK && i < call.count; i++)
            lg_report_check(&checks[i], first + i, (char *)each + (first + i) * each_stride,
                            each_stride);
    }
    return status;
}
