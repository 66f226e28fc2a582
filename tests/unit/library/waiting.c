/* Reservations, waits, holds and slots. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "library/fixture.h"

static lg_decision reserve(const lg_limit *limit, uint64_t cost, int64_t max_delay_us) {
    lg_decision decision = LG_DECISION_INIT;
    assert_int_equal(lg_reserve(limit, "k", 1, cost, max_delay_us, &decision), LG_OK);
    return decision;
}

struct turn {
    int64_t time_us;
    uint64_t cost;
};

static int compare_turns(const void *a, const void *b) {
    int64_t first = ((const struct turn *)a)->time_us;
    int64_t second = ((const struct turn *)b)->time_us;
    return (first > second) - (first < second);
}

/* A second limit plays the server: each call, made at its turn, must pass there. */
TEST(calls_made_at_their_turns_never_exceed_the_limit) {
    enum { STEPS = 1500 };
    EACH_ALGORITHM(algorithm) {
        lg_limit *ours = plain_limit(algorithm, 10, 10);
        lg_limit *theirs = limit_of("b", algorithm, 10, 10, algorithm == LG_LEAKY_BUCKET ? 10 : 0);
        struct turn turns[STEPS];
        size_t count = 0;
        size_t delayed = 0;
        for (int step = 0; step < STEPS; step++) {
            now += random_below(2) * random_below(9 * LG_SECOND);
            uint64_t cost = 1 + random_below(random_below(4) ? 2 : 10);
            lg_decision turn = random_below(4) ? reserve(ours, cost, random_below(LG_MINUTE))
                                               : take(ours, "k", cost);
            if (turn.delay_us > 0 && random_below(5) == 0)
                assert_int_equal(lg_cancel(ours, "k", 1, cost, &turn), LG_OK);
            else if (turn.allowed)
                turns[count++] = (struct turn){turn.at_us + turn.delay_us, cost};
            delayed += turn.delay_us > 0;
        }
        assert_true(delayed > STEPS / 10);
        qsort(turns, count, sizeof *turns, compare_turns);
        for (size_t i = 0; i < count; i++) {
            now = turns[i].time_us;
            assert_true(take(theirs, "k", turns[i].cost).allowed);
        }
    }
}

TEST(a_large_cost_does_not_starve_behind_small_ones) {
    EACH_ALGORITHM(algorithm) {
        at(0);
        lg_limit *limit = plain_limit(algorithm, 10, 10);
        assert_true(take(limit, "k", 5).allowed);
        lg_decision large = reserve(limit, 10, LG_NEVER);
        assert_true(large.allowed);
        assert_in_range(large.delay_us, 5 * LG_SECOND, 20 * LG_SECOND);
        for (; now < START + large.delay_us; now += LG_SECOND / 2) {
            lg_decision small = take(limit, "k", 1);
            assert_true(!small.allowed || now + small.delay_us > START + large.delay_us);
        }
        lg_decision behind = reserve(limit, 1, LG_NEVER);
        assert_true(behind.at_us + behind.delay_us > START + large.delay_us);
    }
}

TEST(a_turn_too_far_away_is_refused_and_a_cancelled_one_is_free_again) {
    EACH_ALGORITHM(algorithm) {
        lg_limit *limit = plain_limit(algorithm, 1, 10);
        assert_int_equal(reserve(limit, 1, 0).delay_us, 0);
        lg_decision refused = reserve(limit, 1, LG_SECOND);
        assert_false(refused.allowed);
        lg_decision turn = reserve(limit, 1, refused.retry_after_us);
        assert_true(turn.allowed);
        assert_int_equal(turn.delay_us, refused.retry_after_us);
        assert_int_equal(lg_cancel(limit, "k", 1, 1, &turn), LG_OK);
        assert_int_equal(reserve(limit, 1, LG_NEVER).delay_us, turn.delay_us);
        assert_true(reserve(limit, 2, LG_NEVER).retry_after_us == LG_NEVER);
    }
}

TEST(a_refund_never_gives_two_requests_the_same_turn) {
    lg_limit *limit = limit_of("a", LG_LEAKY_BUCKET, 1, 1, 10);
    lg_decision first = take(limit, "k", 1);
    take(limit, "k", 1);
    assert_int_equal(take(limit, "k", 1).delay_us, 2 * LG_SECOND);
    assert_int_equal(lg_refund(limit, "k", 1, 1, first.at_us, NULL), LG_OK);
    assert_int_equal(lg_refund(limit, "k", 1, 1, LG_ANY_TIME, NULL), LG_OK);
    lg_decision last = take(limit, "k", 1);
    assert_int_equal(last.delay_us, 3 * LG_SECOND);
    assert_int_equal(lg_cancel(limit, "k", 1, 1, &last), LG_OK);
    assert_int_equal(take(limit, "k", 1).delay_us, 3 * LG_SECOND);
}

TEST(a_hold_refuses_until_its_end_and_outlasts_a_reset) {
    EACH_ALGORITHM(algorithm) {
        at(0);
        lg_limit *limit = plain_limit(algorithm, 5, 1);
        assert_int_equal(lg_hold(limit, "k", 1, LG_MINUTE), LG_OK);
        assert_int_equal(lg_hold(limit, "k", 1, LG_SECOND), LG_OK);
        assert_int_equal(lg_reset(limit, "k", 1), LG_OK);
        assert_int_equal(take(limit, "k", 1).retry_after_us, LG_MINUTE);
        assert_int_equal(reserve(limit, 1, LG_NEVER).held_us, LG_MINUTE);
        assert_true(take(limit, "other", 1).allowed);
        lg_decision decision = LG_DECISION_INIT;
        assert_int_equal(lg_wait(limit, "k", 1, 1, LG_NEVER, &decision), LG_OK);
        assert_true(decision.allowed);
        assert_int_equal(now, START + LG_MINUTE);
        assert_int_equal(lg_hold(limit, "k", 1, LG_MINUTE), LG_OK);
        assert_int_equal(lg_hold(limit, "k", 1, 0), LG_OK);
        assert_true(take(limit, "k", 1).allowed);
        assert_int_equal(lg_hold(limit, "k", 1, -1), LG_ERROR_DURATION);
    }
}

TEST(a_slot_is_held_until_its_release_or_the_end_of_its_lease) {
    lg_limit *limit = limit_of("a", LG_IN_FLIGHT, 2, 10, 0);
    lg_decision kept = take(limit, "k", 7);
    lg_decision lost = take(limit, "k", 1);
    lg_decision renewal = LG_DECISION_INIT;
    assert_int_equal(take(limit, "k", 1).lease, 0);
    at(9);
    assert_int_equal(lg_renew(limit, "k", 1, kept.lease, &renewal), LG_OK);
    assert_true(renewal.allowed);
    at(10);
    assert_int_equal(lg_renew(limit, "k", 1, lost.lease, &renewal), LG_OK);
    assert_false(renewal.allowed);
    assert_int_equal(passes(limit, "k", 3), 1);
    for (int i = 0; i < 2; i++)
        assert_int_equal(lg_release(limit, "k", 1, kept.lease, NULL), LG_OK);
    assert_int_equal(passes(limit, "k", 3), 1);
    assert_int_equal(lg_release(limit, "k", 1, 0, NULL), LG_ERROR_LEASE);
    assert_int_equal(lg_charge(limit, "k", 1, 1, NULL), LG_ERROR_OPERATION);
    assert_int_equal(lg_wait(limit, "k", 1, 1, 0, &renewal), LG_ERROR_OPERATION);
}

static void interrupt_first_limit(int signal_number) {
    lg_interrupt(limits[0], true); // NOLINT(bugprone-signal-handler): it is documented as safe
}

static void *interrupt_soon(void *unused) {
    usleep(10000);
    interrupt_first_limit(0);
    return NULL;
}

/* Were the wait not interrupted, it would last for a day. */
TEST(a_thread_or_a_signal_handler_interrupts_a_wait_and_the_turn_is_given_back) {
    assert_int_equal(lg_store_new(NULL, &store), LG_OK);
    lg_limit *limit = limit_of("a", LG_TOKEN_BUCKET, 1, 86400, 0);
    lg_decision decision = take(limit, "k", 1);
    pthread_t thread;
    pthread_create(&thread, NULL, interrupt_soon, NULL);
    assert_int_equal(lg_wait(limit, "k", 1, 1, LG_NEVER, &decision), LG_ERROR_INTERRUPTED);
    pthread_join(thread, NULL);

    lg_interrupt(limit, false);
    signal(SIGALRM, interrupt_first_limit);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
    assert_int_equal(lg_wait(limit, "k", 1, 1, LG_NEVER, &decision), LG_ERROR_INTERRUPTED);
    assert_in_range(take(limit, "k", 1).retry_after_us, LG_DAY - LG_MINUTE, LG_DAY);
    free_store();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(calls_made_at_their_turns_never_exceed_the_limit),
        STORE_TEST(a_large_cost_does_not_starve_behind_small_ones),
        STORE_TEST(a_turn_too_far_away_is_refused_and_a_cancelled_one_is_free_again),
        STORE_TEST(a_refund_never_gives_two_requests_the_same_turn),
        STORE_TEST(a_hold_refuses_until_its_end_and_outlasts_a_reset),
        STORE_TEST(a_slot_is_held_until_its_release_or_the_end_of_its_lease),
        cmocka_unit_test(a_thread_or_a_signal_handler_interrupts_a_wait_and_the_turn_is_given_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
