/* CL.THROTTLE, as in redis-cell, and DEL, which resets its keys. */
#include "doors/resp/connection.h"

#define CELL_ERROR "Cell error: Store error: "
#define NANOSECONDS_IN_A_SECOND 1000000000

enum { MAX_BURST, COUNT, PERIOD, QUANTITY, THROTTLE_NUMBERS };

/* Each database has its own keys, as in Redis. On an error, replies and returns NULL. */
static struct check *add_throttle_check(struct resp_connection *resp, struct admission *admission,
                                        struct span key, struct rate rate) {
    if (key.size > MAX_KEY_SIZE) {
        resp_add_error(reply_buffer(resp), "ERR a key may have up to 8 KiB");
        return NULL;
    }
    size_t offset = buffer_size(&admission->clients);
    key_add_value(&admission->clients, key);
    if (resp->database > 0) {
        char name[32];
        g_snprintf(name, sizeof name, "db%" G_GUINT64_FORMAT, resp->database);
        key_add_value(&admission->clients, span_of(name));
    }
    const struct policy *policy = resp_policy(resp);
    struct check *check =
        admission_add_check(admission, &policy->throttle, (struct allowance){0}, NULL, offset);
    check->rate = rate;
    return check;
}

/* Rounds up to seconds as redis-cell does, which first drops any fraction of a millisecond. */
static int64_t cell_seconds(int64_t time_us) {
    return (time_us + LG_SECOND - LG_MILLISECOND) / LG_SECOND;
}

static void write_throttle(struct buffer *out, const struct admission *admission) {
    const struct check *check = admission->call.checks;
    const struct verdict *verdict = &check->verdict;
    bool is_limited = !verdict->allowed && !check->shadow;
    bool may_retry = is_limited && verdict->retry_after_us != LG_NEVER;
    int64_t numbers[] = {is_limited, (int64_t)check->rate.capacity, (int64_t)verdict->remaining,
                         may_retry ? MAX(cell_seconds(verdict->retry_after_us), 1) : -1,
                         cell_seconds(verdict->reset_after_us)};
    resp_add_integers(out, numbers, G_N_ELEMENTS(numbers));
}

/* Reads a number that is not negative. Otherwise replies with redis-cell's error and fails. */
static bool read_cell_number(struct resp_connection *resp, struct span text, uint64_t *number) {
    bool is_negative = span_starts_nocase(text, SPAN("-"));
    struct span digits = span_after(text, is_negative || span_starts_nocase(text, SPAN("+")));
    bool is_integer = span_to_number(digits, UINT64_MAX, number) && *number <= INT64_MAX;
    if (is_integer && !(is_negative && *number > 0))
        return true;
    resp_add_error(reply_buffer(resp), CELL_ERROR "%s: %.*s",
                   is_integer ? "Negative arguments are not supported"
                              : "Couldn't parse as integer",
                   SPAN_ARGS(span_first(text, 64)));
    return false;
}

void run_throttle(struct resp_connection *resp, const struct span *arguments, size_t count) {
    if (count < 5 || count > 6) {
        resp_add_error(reply_buffer(resp), CELL_ERROR "Usage: cl.throttle <key> <max_burst> "
                                                      "<count per period> <period> [<quantity>]");
        return;
    }
    uint64_t numbers[THROTTLE_NUMBERS] = {[QUANTITY] = 1};
    for (size_t i = 2; i < count; i++)
        if (!read_cell_number(resp, arguments[i], &numbers[i - 2]))
            return;
    uint64_t seconds = MIN(numbers[PERIOD], LG_MAX_PERIOD / LG_SECOND + 1);
    if (numbers[COUNT] == 0 || numbers[COUNT] > seconds * NANOSECONDS_IN_A_SECOND) {
        resp_add_error(reply_buffer(resp), CELL_ERROR "Zero rates are not supported");
        return;
    }
    struct rate rate = {.algorithm = ALGORITHM_TOKEN_BUCKET,
                        .count = numbers[COUNT],
                        .capacity = numbers[MAX_BURST] + 1,
                        .period_us = (int64_t)seconds * LG_SECOND};
    lg_status status = lg_rate_validate(&rate);
    if (status != LG_OK) {
        resp_add_error(reply_buffer(resp), CELL_ERROR "%s", lg_strerror(status));
        return;
    }
    struct check *check = add_throttle_check(resp, query_begin(resp), arguments[1], rate);
    if (!check)
        return;
    check->cost = MIN(numbers[QUANTITY], rate.capacity + 1);
    query_decide(resp, write_throttle);
}

static void write_deleted(struct buffer *out, const struct admission *admission) {
    int64_t deleted = 0;
    for (size_t i = 0; i < admission->call.count; i += 2)
        deleted += !admission->call.checks[i].verdict.allowed;
    resp_add_number(out, ':', deleted);
}

static bool is_repeated(const struct span *arguments, size_t index) {
    for (size_t i = 1; i < index; i++)
        if (span_equal(arguments[i], arguments[index]))
            return true;
    return false;
}

void run_delete(struct resp_connection *resp, const struct span *arguments, size_t count) {
    /*
     * DEL replies with how many keys existed, so each key gets a peek and then a reset. A counter
     * does not store its rate, so the peek uses a bucket of one token that hardly refills. Any
     * usage then makes it refuse.
     */
    const struct rate probe = {
        .algorithm = ALGORITHM_TOKEN_BUCKET, .count = 1, .capacity = 1, .period_us = LG_MAX_PERIOD};
    if (count - 1 > MAX_CHECKS_IN_A_CALL) {
        resp_add_error(reply_buffer(resp), "ERR up to 64 keys can be deleted at once");
        return;
    }
    struct admission *admission = query_begin(resp);
    for (size_t i = 1; i < count; i++) {
        if (is_repeated(arguments, i))
            continue;
        struct check *peek = add_throttle_check(resp, admission, arguments[i], probe);
        if (!peek)
            return;
        peek->operation = OPERATION_PEEK;
        peek->shadow = true;
        peek->cost = 1;
        struct check *reset = add_throttle_check(resp, admission, arguments[i], probe);
        reset->operation = OPERATION_RESET;
        /* Failing open would report success although nothing was deleted. */
        if (reset->sharing.on_failure == ON_FAILURE_OPEN)
            reset->sharing.on_failure = ON_FAILURE_CLOSED;
    }
    query_decide(resp, write_deleted);
}
