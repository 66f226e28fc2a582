/* Tests the behaviour that lifeguard.h documents, through the shared library. */
#include "library/fixture.h"

TEST(numbers_out_of_range_are_errors_that_name_the_range) {
    const struct {
        lg_limit_config config;
        lg_status status;
        const char *words;
    } cases[] = {
        {{0, "a", LG_TOKEN_BUCKET, LG_MAX_AMOUNT + 1, LG_DAY, 0, 0},
         LG_ERROR_AMOUNT,
         "1,000,000,000"},
        {{0, "a", LG_TOKEN_BUCKET, 1, LG_DAY, LG_MAX_AMOUNT + 1, 0}, LG_ERROR_AMOUNT, "burst"},
        {{0, "a", LG_SLIDING_LOG, 10001, LG_DAY, 0, 0}, LG_ERROR_LOG_COUNT, "10,000"},
        {{0, "a", LG_FIXED_WINDOW, 1, 999, 0, 0}, LG_ERROR_PERIOD, "1 ms"},
        {{0, "a", LG_FIXED_WINDOW, 1, LG_MAX_PERIOD + 1, 0, 0}, LG_ERROR_PERIOD, "366 days"},
        {{0, "a", LG_FIXED_WINDOW, 1, LG_DAY, 5, 0}, LG_ERROR_BURST, "window"},
        {{0, "a", LG_LEAKY_BUCKET, 1, LG_DAY, 0, 0}, LG_ERROR_BURST, "leaky"},
        {{0, "a", LG_TOKEN_BUCKET, 1, LG_DAY, 36526, 0}, LG_ERROR_DRAIN_TIME, "100 years"},
        {{0, "a", LG_TOKEN_BUCKET, 0, LG_DAY, 1, 0}, LG_ERROR_DRAIN_TIME, "100 years"},
        {{0, "a", (lg_algorithm)5, 1, LG_DAY, 0, 0}, LG_ERROR_ALGORITHM, "algorithm"},
        {{0, NULL, LG_TOKEN_BUCKET, 1, LG_DAY, 0, 0}, LG_ERROR_ARGUMENT, "NULL"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        lg_limit_config config = cases[i].config;
        config.size = sizeof config;
        lg_limit *limit;
        assert_int_equal(lg_limit_new(store, &config, &limit), cases[i].status);
        assert_null(limit);
        assert_non_null(strstr(lg_strerror(cases[i].status), cases[i].words));
    }
    lg_store *other;
    lg_store_config tiny = {sizeof tiny, .memory_bytes = 1000};
    assert_int_equal(lg_store_new(&tiny, &other), LG_ERROR_MEMORY_CAP);
    assert_string_equal(lg_strerror((lg_status)999), "unknown error");
    assert_string_equal(lg_version(), LG_VERSION);
    int number = lg_version_number();
    char spelled[32];
    snprintf(spelled, sizeof spelled, "%d.%d.%d", number / 1000000, number / 1000 % 1000,
             number % 1000);
    assert_string_equal(spelled, LG_VERSION);
}

TEST(a_bad_call_is_an_error_and_changes_nothing) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 1, 60, 0);
    lg_decision decision = LG_DECISION_INIT;
    lg_decision unsized = {0};
    assert_int_equal(lg_take(NULL, "k", 1, 1, &decision), LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take(limit, NULL, 1, 1, &decision), LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take(limit, "k", 1, 1, NULL), LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take(limit, "k", 1, 1, &unsized), LG_ERROR_SIZE);
    assert_int_equal(lg_take(limit, "k", 1, LG_MAX_AMOUNT + 1, &decision), LG_ERROR_AMOUNT);
    assert_int_equal(lg_wait(limit, "k", 1, 1, -1, &decision), LG_ERROR_ARGUMENT);

    lg_check checks[] = {{limit, "k", 1, 1}, {NULL, "k", 1, 1}};
    lg_decision each[2];
    assert_int_equal(lg_take_batch(checks, 2, sizeof *checks, each, sizeof *each),
                     LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take_batch(checks, 1, 8, each, sizeof *each), LG_ERROR_SIZE);
    assert_int_equal(lg_take_all(checks, 0, sizeof *checks, &decision, NULL, 0), LG_ERROR_CHECKS);
    assert_int_equal(lg_take_all(checks, 65, sizeof *checks, &decision, NULL, 0), LG_ERROR_CHECKS);

    lg_store *other;
    lg_limit *foreign;
    lg_limit_config config = {sizeof config, "a", LG_TOKEN_BUCKET, 1, LG_DAY, 0, 0};
    assert_int_equal(lg_store_new(NULL, &other), LG_OK);
    assert_int_equal(lg_limit_new(other, &config, &foreign), LG_OK);
    checks[1].limit = foreign;
    assert_int_equal(lg_take_all(checks, 2, sizeof *checks, &decision, NULL, 0), LG_ERROR_CHECKS);
    lg_store_free(other);
    lg_limit_free(foreign);

    now = -1;
    assert_int_equal(lg_take(limit, "k", 1, 1, &decision), LG_ERROR_CLOCK);
    at(0);
    assert_int_equal(passes(limit, "k", 2), 1);
}

TEST(structs_of_a_later_version_work_unless_they_use_its_fields) {
    struct {
        lg_limit_config known;
        uint64_t later;
    } config = {{sizeof config, "a", LG_TOKEN_BUCKET, 2, LG_DAY, 0, 0}, 1};
    assert_int_equal(lg_limit_new(store, &config.known, &limits[0]), LG_ERROR_SIZE);
    config.later = 0;
    assert_int_equal(lg_limit_new(store, &config.known, &limits[limit_count++]), LG_OK);

    struct {
        lg_check known;
        uint64_t later;
    } checks[] = {{{limits[0], "k", 1, 1}, 0}, {{limits[0], "k", 1, 1}, 0}};
    struct {
        lg_decision known;
        uint64_t later;
    } each[2] = {{.later = 7}, {.later = 7}};
    assert_int_equal(lg_take_batch(&checks->known, 2, sizeof *checks, &each->known, sizeof *each),
                     LG_OK);
    assert_int_equal(each[0].known.remaining, 1);
    assert_int_equal(each[1].known.remaining, 0);
    assert_int_equal(each[1].later, 0);
}

TEST(peek_charge_refund_and_reset) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 10, 10, 0);
    lg_decision decision = LG_DECISION_INIT;
    assert_int_equal(lg_peek(limit, "k", 1, 4, &decision), LG_OK);
    assert_true(decision.allowed);
    assert_int_equal(decision.remaining, 10);
    assert_int_equal(lg_charge(limit, "k", 1, 25, &decision), LG_OK);
    assert_int_equal(decision.reset_after_us, 25 * LG_SECOND);
    assert_int_equal(take(limit, "k", 1).retry_after_us, 16 * LG_SECOND);
    assert_int_equal(lg_refund(limit, "k", 1, 20, LG_ANY_TIME, &decision), LG_OK);
    assert_int_equal(decision.remaining, 5);
    assert_int_equal(lg_reset(limit, "k", 1), LG_OK);
    assert_int_equal(passes(limit, "k", 11), 10);
}

TEST(keys_are_any_bytes) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 1, 60, 0);
    lg_decision decision = LG_DECISION_INIT;
    for (size_t size = 0; size <= 3; size++) {
        assert_int_equal(lg_take(limit, "\0\0\0", size, 1, &decision), LG_OK);
        assert_true(decision.allowed);
    }
    assert_int_equal(lg_take(limit, NULL, 0, 1, &decision), LG_OK);
    assert_false(decision.allowed);
}

TEST(take_all_reports_the_least_remaining_then_the_longest_wait) {
    lg_check checks[] = {{limit_of("roomy", LG_LEAKY_BUCKET, 1, 1, 9), "k", 1, 1},
                         {limit_of("minute", LG_FIXED_WINDOW, 2, 60, 0), "k", 1, 1},
                         {limit_of("hour", LG_FIXED_WINDOW, 2, 3600, 0), "k", 1, 1}};
    lg_decision decision = LG_DECISION_INIT;
    lg_decision each[3];
    for (int i = 0; i < 2; i++)
        assert_int_equal(lg_take_all(checks, 3, sizeof *checks, &decision, NULL, 0), LG_OK);
    assert_int_equal(decision.index, 1);
    assert_int_equal(decision.delay_us, LG_SECOND);
    assert_int_equal(lg_take_all(checks, 3, sizeof *checks, &decision, each, sizeof *each), LG_OK);
    assert_int_equal(decision.index, 2);
    assert_int_equal(decision.retry_after_us, LG_HOUR);
    assert_int_equal(decision.delay_us, 0);
    assert_true(each[0].allowed);
    assert_int_equal(each[0].remaining, 7);
}

TEST(a_batch_is_each_take_in_turn) {
    lg_limit *limit = limit_of("a", LG_SLIDING_LOG, 4, 60, 0);
    lg_check checks[100];
    lg_decision each[100];
    for (size_t i = 0; i < 100; i++)
        checks[i] = (lg_check){limit, &"0123456789"[i % 10], 1, 1};
    assert_int_equal(lg_take_batch(checks, 100, sizeof *checks, each, sizeof *each), LG_OK);
    for (size_t i = 0; i < 100; i++) {
        assert_int_equal(each[i].allowed, i < 40);
        assert_int_equal(each[i].index, i);
    }
}

TEST(a_bad_array_or_handle_is_an_error) {
    lg_check check = {limit_of("a", LG_FIXED_WINDOW, 1, 60, 0), "k", 1, 1};
    lg_decision decision = LG_DECISION_INIT;
    lg_store *other;
    assert_int_equal(lg_take_batch(NULL, 0, 0, NULL, 0), LG_OK);
    assert_int_equal(lg_take_batch(NULL, 1, sizeof check, &decision, sizeof decision),
                     LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take_batch(&check, 1, sizeof check, NULL, sizeof decision),
                     LG_ERROR_ARGUMENT);
    assert_int_equal(lg_take_batch(&check, 1, sizeof check, &decision, 0), LG_ERROR_SIZE);
    assert_int_equal(lg_take_all(&check, 1, sizeof check, &decision, &decision, 0), LG_ERROR_SIZE);
    assert_int_equal(lg_wait(NULL, "k", 1, 1, 0, &decision), LG_ERROR_ARGUMENT);
    assert_int_equal(lg_store_new(NULL, NULL), LG_ERROR_ARGUMENT);
    assert_int_equal(lg_store_new(&(lg_store_config){0}, &other), LG_ERROR_SIZE);
    assert_int_equal(lg_limit_new(store, NULL, NULL), LG_ERROR_ARGUMENT);
    assert_int_equal(passes(check.limit, "k", 2), 1);
}

TEST(several_limits_move_with_a_clock_that_went_back_even_in_a_refusal) {
    lg_check checks[] = {{limit_of("a", LG_SLIDING_LOG, 1, 60, 0), "k", 1, 1},
                         {limit_of("b", LG_TOKEN_BUCKET, 1, 60, 0), "k", 1, 1}};
    const double times[] = {1000, 0, 59, 60};
    for (size_t i = 0; i < 4; i++) {
        lg_decision decision = LG_DECISION_INIT;
        at(times[i]);
        assert_int_equal(lg_take_all(checks, 2, sizeof *checks, &decision, NULL, 0), LG_OK);
        assert_int_equal(decision.allowed, i == 0 || i == 3);
    }
}

TEST(wait_paces_calls_and_gives_up_at_once_when_hopeless) {
    for (lg_algorithm algorithm = LG_TOKEN_BUCKET; algorithm <= LG_LEAKY_BUCKET; algorithm++) {
        lg_limit *limit = limit_of("a", algorithm, 2, 1, algorithm == LG_LEAKY_BUCKET ? 3 : 1);
        lg_decision decision = LG_DECISION_INIT;
        at(0);
        for (int call = 0; call < 5; call++) {
            assert_int_equal(lg_wait(limit, "k", 1, 1, LG_NEVER, &decision), LG_OK);
            assert_true(decision.allowed);
            assert_int_equal(now, START + call * LG_SECOND / 2);
        }
        assert_int_equal(lg_wait(limit, "k", 1, 1, LG_SECOND / 2 - 1, &decision), LG_OK);
        assert_false(decision.allowed);
        assert_int_equal(lg_wait(limit, "k", 1, 4, LG_NEVER, &decision), LG_OK);
        assert_false(decision.allowed);
        assert_int_equal(now, START + 2 * LG_SECOND);
        assert_int_equal(lg_wait(limit, "k", 1, 1, LG_SECOND / 2, &decision), LG_OK);
        assert_true(decision.allowed);
        assert_int_equal(now, START + 5 * LG_SECOND / 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(numbers_out_of_range_are_errors_that_name_the_range),
        STORE_TEST(a_bad_call_is_an_error_and_changes_nothing),
        STORE_TEST(structs_of_a_later_version_work_unless_they_use_its_fields),
        STORE_TEST(peek_charge_refund_and_reset),
        STORE_TEST(keys_are_any_bytes),
        STORE_TEST(take_all_reports_the_least_remaining_then_the_longest_wait),
        STORE_TEST(a_batch_is_each_take_in_turn),
        STORE_TEST(a_bad_array_or_handle_is_an_error),
        STORE_TEST(several_limits_move_with_a_clock_that_went_back_even_in_a_refusal),
        STORE_TEST(wait_paces_calls_and_gives_up_at_once_when_hopeless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
