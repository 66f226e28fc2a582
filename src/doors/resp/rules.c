/* LG.CHECK and the other commands that name one of the policy's rules. */
#include "doors/resp/connection.h"
#include "engine/json.h"
#include "engine/named_check.h"

enum { RULE_ARGUMENT = 1, KEY_ARGUMENT, NUMBER_ARGUMENT, TIME_ARGUMENT };

static const int64_t NO_LIMIT[] = {1, -1, -1, 0, 0, 0, 0};

static void write_numbers(struct buffer *out, const struct admission *admission, size_t count) {
    const struct check *check = lg_checks_reported(admission->call.checks, admission->call.count);
    int64_t numbers[G_N_ELEMENTS(NO_LIMIT)];
    memcpy(numbers, NO_LIMIT, sizeof numbers);
    if (check) {
        numbers[0] = check->verdict.allowed;
        numbers[1] = (int64_t)check->rate.capacity;
        numbers[2] = (int64_t)check->verdict.remaining;
        numbers[3] = whole_milliseconds(check->verdict.retry_after_us);
        numbers[4] = whole_milliseconds(check->verdict.reset_after_us);
        numbers[5] = whole_milliseconds(check->verdict.delay_us);
    }
    /* Even a rule in shadow mode returns its lease, so that the caller can release the slot. */
    if (numbers[0] && admission->call.count > 0)
        numbers[6] = (int64_t)admission->call.checks->lease;
    resp_add_integers(out, numbers, count);
}

static void write_verdict(struct buffer *out, const struct admission *admission) {
    write_numbers(out, admission, 6);
}

static void write_verdict_and_lease(struct buffer *out, const struct admission *admission) {
    write_numbers(out, admission, 7);
}

static bool read_up_to(struct span text, uint64_t most, uint64_t *number) {
    return span_to_number(text, most + 1, number) && *number <= most;
}

/* Returns an error message, or NULL. */
static const char *read_numbers(struct named_check *named, const struct span *arguments,
                                size_t count) {
    uint64_t charged_at_us = LG_ANY_TIME;
    if (operation_needs_lease(named->operation))
        return read_up_to(arguments[NUMBER_ARGUMENT], MAX_LEASE, &named->lease)
                   ? NULL
                   : "The lease must be the last number of LG.ACQUIRE's reply.";
    if (count > NUMBER_ARGUMENT &&
        !read_up_to(arguments[NUMBER_ARGUMENT], LG_MAX_AMOUNT, &named->cost))
        return "The cost must be a whole number from 0 to 10^12.";
    if (count > TIME_ARGUMENT && !read_up_to(arguments[TIME_ARGUMENT], MAX_TIME, &charged_at_us))
        return "The time of the charge must be a Unix time in microseconds.";
    named->charged_at_us = (int64_t)charged_at_us;
    return NULL;
}

/*
 * Returns an error message, or NULL. If the rule has several key sources, `key` is a JSON list such
 * as ["alice","/login"].
 */
static const char *decide(struct resp_connection *resp, struct named_check named, struct span key,
                          query_writer *write) {
    /* LG.ACQUIRE returns the lease 0 if it took no slot, and callers may pass that on. */
    if (operation_needs_lease(named.operation) && !named.lease) {
        resp_add_integers(reply_buffer(resp), NO_LIMIT, 6);
        return NULL;
    }
    struct key_texts texts;
    json_auto_t *list = NULL;
    named.key = &key;
    named.key_size = 1;
    if (named.rule->key.source_count > 1) {
        list = json_loadb(key.data, MIN(key.size, 8 * MAX_KEY_SIZE), JSON_ALLOW_NUL, NULL);
        named.key = texts.items;
        named.key_size = json_read_key(list, &texts) ? texts.count : 0;
    }
    struct request_error error = admission_add_named(query_begin(resp), &named);
    if (!error.status)
        query_decide(resp, write);
    return error.message;
}

static void run_on_rule(struct resp_connection *resp, const struct span *arguments, size_t count,
                        enum operation operation, bool takes_slot) {
    struct named_check named = {.operation = operation,
                                .rule = policy_rule(resp_policy(resp), arguments[RULE_ARGUMENT]),
                                .cost = RULES_OWN_COST};
    if (!named.rule) {
        resp_add_error(reply_buffer(resp), "ERR unknown rule '%.*s'",
                       SPAN_ARGS(span_first(arguments[RULE_ARGUMENT], MAX_RULE_NAME)));
        return;
    }
    const char *problem = read_numbers(&named, arguments, count);
    if (operation == OPERATION_TAKE && takes_slot != (named.rule->algorithm == ALGORITHM_IN_FLIGHT))
        problem = takes_slot ? "Only an in_flight rule has slots, so use LG.CHECK."
                             : "An in_flight rule needs its slot released, so use LG.ACQUIRE.";
    if (!problem)
        problem = decide(resp, named, count > KEY_ARGUMENT ? arguments[KEY_ARGUMENT] : SPAN(""),
                         takes_slot ? write_verdict_and_lease : write_verdict);
    if (problem)
        resp_add_error(reply_buffer(resp), "ERR %s", problem);
}

void run_check(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_TAKE, false);
}

void run_peek(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_PEEK, false);
}

void run_charge(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_CHARGE, false);
}

void run_refund(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_REFUND, false);
}

void run_acquire(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_TAKE, true);
}

void run_renew(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_RENEW, false);
}

void run_release(struct resp_connection *resp, const struct span *arguments, size_t count) {
    run_on_rule(resp, arguments, count, OPERATION_RELEASE, false);
}
