/* Each test covers a bug that other rate limiters have had, and checks for the right result. */
#include "library/fixture.h"

TEST(retry_after_is_the_rest_of_the_window) {
    lg_limit *limit = limit_of("a", LG_FIXED_WINDOW, 10, 60, 0);
    at(18);
    assert_int_equal(passes(limit, "k", 10), 10);
    at(20);
    assert_int_equal(take(limit, "k", 1).retry_after_us, 40 * LG_SECOND);
}

TEST(a_limit_lowered_below_the_usage_waits_for_enough_to_age_out) {
    lg_limit *limit = limit_of("a", LG_SLIDING_LOG, 5, 60, 0);
    for (int second = 0; second < 5; second++) {
        at(second);
        assert_true(take(limit, "k", 1).allowed);
    }
    at(10);
    lg_decision decision = take(limit_of("a", LG_SLIDING_LOG, 2, 60, 0), "k", 1);
    assert_false(decision.allowed);
    assert_int_equal(decision.remaining, 0);
    assert_int_equal(decision.retry_after_us, 53 * LG_SECOND);
}

TEST(a_refused_request_spends_from_no_limit) {
    lg_limit *site = limit_of("site", LG_SLIDING_LOG, 10, 60, 0);
    lg_check checks[] = {{site, "", 0, 1}, {limit_of("own", LG_SLIDING_LOG, 2, 60, 0), "A", 1, 1}};
    lg_decision decision = LG_DECISION_INIT;
    int passed = 0;
    for (int i = 0; i < 8; i++) {
        assert_int_equal(lg_take_all(checks, 2, sizeof *checks, &decision, NULL, 0), LG_OK);
        passed += decision.allowed;
    }
    assert_int_equal(passed, 2);
    assert_int_equal(passes(site, "", 9), 8);
}

TEST(fractions_are_kept) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 10, 30, 0);
    const uint64_t remaining[] = {9, 8, 7, 7};
    for (int second = 0; second < 4; second++) {
        at(second);
        assert_int_equal(take(limit, "k", 1).remaining, remaining[second]);
    }
}

TEST(state_does_not_expire_in_use) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 3, 1, 0);
    int passed = 0;
    for (int tenth = 0; tenth < 100; tenth++) {
        at(tenth / 10.0);
        passed += passes(limit, "k", 1);
    }
    assert_int_equal(passed, 32);
}

TEST(high_rates_are_exact) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 6000, 1, 0);
    assert_int_equal(passes(limit, "k", 7000), 6000);
    at(1);
    assert_int_equal(passes(limit, "k", 7000), 6000);
}

TEST(a_long_pause_does_not_overflow) {
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 980000000, 10, 0);
    assert_true(take(limit, "k", 980000000).allowed);
    at(12 * 3600);
    assert_int_equal(take(limit, "k", 1).remaining, 979999999);
}

TEST(a_cost_above_the_capacity_never_passes_and_spends_nothing) {
    EACH_ALGORITHM(algorithm) {
        lg_limit *limit = plain_limit(algorithm, 3, 2);
        assert_int_equal(take(limit, "k", 4).retry_after_us, LG_NEVER);
        assert_true(take(limit, "k", 3).allowed);
    }
}

TEST(a_limit_of_zero_refuses_everything_and_keeps_the_usage) {
    EACH_ALGORITHM(algorithm) {
        lg_limit *zero = plain_limit(algorithm, 0, 60);
        lg_limit *three = plain_limit(algorithm, 3, 60);
        assert_int_equal(passes(zero, "new", 1), 0);
        assert_int_equal(passes(three, "k", 2), 2);
        assert_int_equal(take(zero, "k", 1).retry_after_us, LG_NEVER);
        assert_int_equal(passes(three, "k", 2), 1);
    }
}

TEST(a_clock_that_jumps_back_neither_refills_nor_locks_out) {
    EACH_ALGORITHM(algorithm) {
        lg_limit *limit = plain_limit(algorithm, 10, 10);
        for (int i = 0; i < 3; i++) {
            at(i * 0.001);
            assert_true(take(limit, "k", 1).allowed);
        }
        at(-2 * 86400);
        assert_int_equal(passes(limit, "k", 10), 7);
        int64_t wait = take(limit, "k", 1).retry_after_us;
        assert_in_range(wait, 1, 11 * LG_SECOND);
        now += wait;
        assert_true(take(limit, "k", 1).allowed);
    }
}

TEST(a_time_read_before_the_lock_counts_as_the_last_one) {
    lg_limit *limit = limit_of("a", LG_FIXED_WINDOW, 1, 60, 0);
    at(60);
    assert_true(take(limit, "k", 1).allowed);
    at(59);
    lg_decision decision = take(limit, "k", 1);
    assert_false(decision.allowed);
    assert_int_equal(decision.at_us, START + 60 * LG_SECOND);
    assert_int_equal(decision.retry_after_us, 60 * LG_SECOND);
}

TEST(a_changed_rate_keeps_what_was_used) {
    assert_int_equal(passes(limit_of("a", LG_TOKEN_BUCKET, 10, 20, 16), "k", 3), 3);
    lg_decision decision = take(limit_of("a", LG_TOKEN_BUCKET, 1000, 20, 16), "k", 1);
    assert_true(decision.allowed);
    assert_int_equal(decision.remaining, 12);
}

TEST(a_refusal_under_a_slower_rate_outlives_the_old_expiry) {
    assert_int_equal(passes(limit_of("a", LG_TOKEN_BUCKET, 100, 100, 5), "k", 5), 5);
    lg_limit *slow = limit_of("a", LG_TOKEN_BUCKET, 1, 100, 5);
    assert_int_equal(take(slow, "k", 1).retry_after_us, 100 * LG_SECOND);
    at(99);
    assert_false(take(slow, "k", 1).allowed);
}

TEST(limits_and_keys_do_not_collide) {
    assert_true(take(limit_of("a_b", LG_TOKEN_BUCKET, 1, 60, 0), "c", 1).allowed);
    assert_true(take(limit_of("a", LG_TOKEN_BUCKET, 1, 60, 0), "b_c", 1).allowed);
    assert_true(take(limit_of("a", LG_TOKEN_BUCKET, 1, 61, 0), "b_c", 1).allowed);
    assert_true(take(limit_of("a", LG_FIXED_WINDOW, 1, 60, 0), "b_c", 1).allowed);
    assert_false(take(limit_of("a", LG_TOKEN_BUCKET, 1, 60, 0), "b_c", 1).allowed);
}

TEST(a_refund_makes_no_credit) {
    EACH_ALGORITHM(algorithm) {
        lg_limit *limit = plain_limit(algorithm, 2, 60);
        at(0);
        assert_int_equal(lg_refund(limit, "fresh", 5, 1, LG_ANY_TIME, NULL), LG_OK);
        assert_int_equal(passes(limit, "fresh", 3), 2);
        if (algorithm <= LG_LEAKY_BUCKET)
            continue;
        int64_t charged_at = take(limit, "k", 1).at_us;
        at(120);
        assert_true(take(limit, "k", 1).allowed);
        assert_int_equal(lg_refund(limit, "k", 1, 1, charged_at, NULL), LG_OK);
        assert_int_equal(passes(limit, "k", 3), 1);
    }
}

static void flood_of_new_keys(lg_algorithm algorithm, int requests_each) {
    enum { SPENT = 500, SLOTS = (1 << 20) / 32 };
    lg_limit *limit = plain_limit(algorithm, 5, 3600);
    char key[32];
    for (int i = 0; i < SPENT * 5; i++, now++) {
        snprintf(key, sizeof key, "spent-%d", i % SPENT);
        assert_true(take(limit, key, 1).allowed);
    }
    for (int i = 0; i < 10 * SLOTS; i++) {
        snprintf(key, sizeof key, "flood-%d", i);
        for (int request = 0; request < requests_each; request++, now++)
            assert_true(take(limit, key, 1).allowed);
    }
    for (int i = 0; i < SPENT; i++) {
        snprintf(key, sizeof key, "spent-%d", i);
        assert_false(take(limit, key, 1).allowed);
    }
    int passed = 0;
    for (int i = 0; i < SPENT * 8; i++, now++) {
        snprintf(key, sizeof key, "late-%d", i / 8);
        passed += passes(limit, key, 1);
    }
    assert_int_equal(passed, SPENT * 5);
}

TEST(a_flood_frees_no_spent_bucket_and_newcomers_are_limited) {
    flood_of_new_keys(LG_TOKEN_BUCKET, 1);
}

TEST(a_flood_frees_no_spent_log_and_newcomers_are_limited) {
    flood_of_new_keys(LG_SLIDING_LOG, 1);
}

TEST(nor_does_a_flood_whose_logs_fill_the_memory) {
    flood_of_new_keys(LG_SLIDING_LOG, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(retry_after_is_the_rest_of_the_window),
        STORE_TEST(a_limit_lowered_below_the_usage_waits_for_enough_to_age_out),
        STORE_TEST(a_refused_request_spends_from_no_limit),
        STORE_TEST(fractions_are_kept),
        STORE_TEST(state_does_not_expire_in_use),
        STORE_TEST(high_rates_are_exact),
        STORE_TEST(a_long_pause_does_not_overflow),
        STORE_TEST(a_cost_above_the_capacity_never_passes_and_spends_nothing),
        STORE_TEST(a_limit_of_zero_refuses_everything_and_keeps_the_usage),
        STORE_TEST(a_clock_that_jumps_back_neither_refills_nor_locks_out),
        STORE_TEST(a_time_read_before_the_lock_counts_as_the_last_one),
        STORE_TEST(a_changed_rate_keeps_what_was_used),
        STORE_TEST(a_refusal_under_a_slower_rate_outlives_the_old_expiry),
        STORE_TEST(limits_and_keys_do_not_collide),
        STORE_TEST(a_refund_makes_no_credit),
        STORE_TEST(a_flood_frees_no_spent_bucket_and_newcomers_are_limited),
        STORE_TEST(a_flood_frees_no_spent_log_and_newcomers_are_limited),
        STORE_TEST(nor_does_a_flood_whose_logs_fill_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
