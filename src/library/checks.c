#include "library/checks.h"

#include <sys/random.h>

#include "core/arithmetic.h"

lg_status lg_read_callers_clock(const lg_store *store, struct store_call *call) {
    if (!store->config.clock)
        return LG_OK;
    call->has_time = true;
    call->time_us = store->config.clock(store->config.context);
    return call->time_us >= 0 && call->time_us <= MAX_TIME ? LG_OK : LG_ERROR_CLOCK;
}

lg_status lg_validate_check(const lg_check *given) {
    if (!given->limit || (!given->key && given->key_size > 0))
        return LG_ERROR_ARGUMENT;
    return given->cost <= LG_MAX_AMOUNT ? LG_OK : LG_ERROR_AMOUNT;
}

lg_status lg_validate_decision(const lg_decision *decision) {
    if (!decision)
        return LG_ERROR_ARGUMENT;
    return struct_size_is_valid(decision->size, FIRST_DECISION_SIZE) ? LG_OK : LG_ERROR_SIZE;
}

lg_status lg_validate_results(const lg_decision *decision, const lg_decision *each, size_t stride) {
    return each && !struct_size_is_valid(stride, FIRST_DECISION_SIZE)
               ? LG_ERROR_SIZE
               : lg_validate_decision(decision);
}

lg_status lg_validate_array(const lg_check *items, size_t count, size_t stride) {
    if (!items)
        return LG_ERROR_ARGUMENT;
    for (size_t i = 0; i < count; i++) {
        const lg_check *given = array_item(items, stride, i);
        lg_status status =
            stride == sizeof *given
                ? LG_OK
                : lg_struct_read(&(lg_check){0}, sizeof *given, FIRST_CHECK_SIZE, given, stride);
        if (status == LG_OK)
            status = lg_validate_check(given);
        if (status != LG_OK)
            return status;
        if (given->limit->store != items->limit->store)
            return LG_ERROR_CHECKS;
    }
    return LG_OK;
}

static __attribute__((noinline)) void translate_address(struct check *check, char *address) {
    struct span text = {check->client, check->client_size};
    bool is_network = span_has(text, '/');
    struct range range;
    if (is_network ? !range_parse(text, &range) : !address_parse(text, &range.first))
        return;
    write_address_part(address,
                       is_network ? range : client_range(range.first, DEFAULT_IPV6_PREFIX));
    check->client = address;
    check->client_size = ADDRESS_PART_SIZE;
}

void lg_translate_check(const lg_check *given, struct check *check, char *address) {
    check->operation = OPERATION_TAKE;
    check->shadow = check->has_own_counter = check->wants_refill_time = check->is_still_held =
        false;
    check->rate = given->limit->rate;
    check->scope = given->limit->scope;
    check->client = given->key ? given->key : "";
    check->client_size = given->key_size;
    check->cost = given->cost;
    check->lease = 0;
    check->max_delay_us = LG_NEVER;
    check->ban_us = 0;
    if (address)
        translate_address(check, address);
}

static const struct {
    enum operation operation;
    bool is_for_rates, is_for_slots;
} PUBLIC_OPERATIONS[] = {
    [LG_TAKE] = {OPERATION_TAKE, true, true},
    [LG_PEEK] = {OPERATION_PEEK, true, true},
    [LG_CHARGE] = {OPERATION_CHARGE, true, false},
    [LG_REFUND] = {OPERATION_REFUND, true, false},
    [LG_RESET] = {OPERATION_CLEAR, true, true},
    [LG_HOLD] = {OPERATION_BLOCK, true, true},
    [LG_RENEW] = {OPERATION_RENEW, false, true},
    [LG_RELEASE] = {OPERATION_RELEASE, false, true},
    [LG_RESERVE] = {OPERATION_RESERVE, true, false},
    [LG_CANCEL] = {OPERATION_CANCEL, true, false},
};

/* Whether the operation suits the request's limits, and has the numbers that it needs. */
static lg_status validate_operation(const lg_request *request, size_t slot_limits) {
    lg_operation operation = request->operation;
    if ((unsigned)operation > LG_CANCEL ||
        request->flags & ~(unsigned)(LG_WANT_REFILL | LG_KEYS_ARE_ADDRESSES))
        return LG_ERROR_OPERATION;
    if ((!PUBLIC_OPERATIONS[operation].is_for_rates && slot_limits == 0) ||
        (!PUBLIC_OPERATIONS[operation].is_for_slots && slot_limits == request->count) ||
        (operation == LG_RESERVE && slot_limits > 0))
        return LG_ERROR_OPERATION;
    if (request->lease > MAX_LEASE ||
        (!PUBLIC_OPERATIONS[operation].is_for_rates && !request->lease))
        return LG_ERROR_LEASE;
    if (operation == LG_HOLD && (request->time_us < 0 || request->time_us > LG_MAX_PERIOD))
        return LG_ERROR_DURATION;
    return operation == LG_RESERVE && request->time_us < 0 ? LG_ERROR_ARGUMENT : LG_OK;
}

/* A request has one turn, so the limit that can look least far ahead bounds it for all. */
static int64_t longest_reservation(const lg_request *request) {
    uint64_t longest = smaller((uint64_t)request->time_us, MAX_RESERVED_TIME);
    for (size_t i = 0; i < request->count; i++) {
        const struct rate *rate =
            &array_item(request->checks, request->check_stride, i)->limit->rate;
        if (rate->algorithm == ALGORITHM_FIXED_WINDOW ||
            rate->algorithm == ALGORITHM_SLIDING_COUNTER)
            longest = smaller(longest, (uint64_t)rate->period_us * (MAX_RESERVED_WINDOWS - 1));
    }
    return (int64_t)longest;
}

static void set_operation(const lg_request *request, struct check *check) {
    bool has_slots = check->rate.algorithm == ALGORITHM_IN_FLIGHT;
    check->operation = PUBLIC_OPERATIONS[request->operation].operation;
    check->wants_refill_time = request->flags & LG_WANT_REFILL;
    check->charged_at_us = longer(request->time_us, -1);
    check->cost = has_slots ? 1 : check->cost;
    if (request->operation == LG_HOLD) {
        check->operation = request->time_us > 0 ? OPERATION_BLOCK : OPERATION_UNBAN;
        check->ban_us = request->time_us;
    }
    bool applies = has_slots ? PUBLIC_OPERATIONS[request->operation].is_for_slots
                             : PUBLIC_OPERATIONS[request->operation].is_for_rates;
    if (!applies) {
        check->operation = OPERATION_PEEK;
        check->cost = 0;
        check->shadow = true;
    }
}

/* It is random, because processes and machines share a counter without knowing of each other. */
static lg_status choose_lease(uint64_t *lease) {
    if (getentropy(lease, sizeof *lease) != 0)
        return LG_ERROR_RANDOM;
    *lease = *lease % MAX_LEASE + 1;
    return LG_OK;
}

lg_status lg_translate_request(const lg_request *request, struct translated_request *translated) {
    lg_request own;
    lg_status status =
        request ? lg_struct_read(&own, sizeof own, FIRST_REQUEST_SIZE, request, request->size)
                : LG_ERROR_ARGUMENT;
    if (status == LG_OK)
        status = own.count == 0 || own.count > LG_MAX_CHECKS
                     ? LG_ERROR_CHECKS
                     : lg_validate_array(own.checks, own.count, own.check_stride);
    if (status != LG_OK)
        return status;
    size_t slot_limits = 0;
    for (size_t i = 0; i < own.count; i++)
        slot_limits += limit_has_slots(array_item(own.checks, own.check_stride, i)->limit);
    status = validate_operation(&own, slot_limits);
    if (status == LG_OK && own.operation == LG_TAKE && slot_limits > 0 && !own.lease)
        status = choose_lease(&own.lease);
    if (status != LG_OK)
        return status;

    int64_t max_delay_us = own.operation == LG_RESERVE ? longest_reservation(&own) : LG_NEVER;
    for (size_t i = 0; i < own.count; i++) {
        const lg_check *given = array_item(own.checks, own.check_stride, i);
        struct check *check = &translated->checks[i];
        bool has_address = given->limit->has_addresses || own.flags & LG_KEYS_ARE_ADDRESSES;
        lg_translate_check(given, check, has_address ? translated->addresses[i] : NULL);
        set_operation(&own, check);
        check->max_delay_us = max_delay_us;
        check->lease = own.lease;
    }
    translated->store = own.checks->limit->store;
    translated->call = (struct store_call){.checks = translated->checks, .count = own.count};
    translated->lease = slot_limits > 0 ? own.lease : 0;
    translated->is_from_redis = false;
    return LG_OK;
}

static void fill_decision(const struct check *check, size_t index, lg_decision *decision) {
    const struct verdict *verdict = &check->verdict;
    decision->size = sizeof *decision;
    decision->allowed = verdict->allowed;
    decision->capacity = check->rate.capacity;
    decision->remaining = verdict->remaining;
    decision->retry_after_us = verdict->retry_after_us;
    decision->reset_after_us = verdict->reset_after_us;
    decision->delay_us = verdict->delay_us;
    decision->at_us = verdict->at_us;
    decision->index = index;
    decision->held_us = verdict->banned_us;
    decision->refill_after_us = verdict->refill_after_us;
    decision->lease = 0;
    decision->is_from_redis = false;
}

void lg_report_check(const struct check *check, size_t index, void *theirs, size_t their_size) {
    if (their_size == sizeof(lg_decision)) {
        fill_decision(check, index, theirs);
        return;
    }
    lg_decision ours;
    fill_decision(check, index, &ours);
    /* A constant size is copied much faster, and programs of the first release are common. */
    if (their_size == FIRST_DECISION_SIZE)
        lg_struct_write(theirs, FIRST_DECISION_SIZE, &ours, sizeof ours);
    else
        lg_struct_write(theirs, their_size, &ours, sizeof ours);
}

void lg_report_request(const struct translated_request *translated, lg_decision *decision,
                       lg_decision *each, size_t each_stride) {
    const struct check *checks = translated->checks;
    size_t count = translated->call.count;
    const struct check *reported = lg_checks_reported(checks, count);
    bool holds_slots = reported->operation == OPERATION_TAKE && reported->verdict.allowed;
    for (size_t i = 0; i < count; i++) {
        lg_decision ours;
        fill_decision(&checks[i], i, &ours);
        ours.lease = holds_slots ? translated->lease : 0;
        ours.is_from_redis = translated->is_from_redis;
        if (each)
            lg_struct_write((char *)each + i * each_stride, each_stride, &ours, sizeof ours);
        if (&checks[i] != reported)
            continue;
        ours.delay_us = lg_checks_delay(checks, count);
        lg_struct_write(decision, decision->size, &ours, sizeof ours);
    }
}
