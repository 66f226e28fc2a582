/* Stores and limits go on working in a child, whatever the parent's other threads were doing. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "library/fixture.h"

static atomic_bool is_done;

static void *take_until_done(void *limit) {
    lg_decision decision = LG_DECISION_INIT;
    while (!is_done)
        lg_take(limit, "k", 1, 1, &decision);
    return NULL;
}

static int exit_status_of(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(a_child_does_not_hang_on_a_lock_that_another_thread_held) {
    lg_limit *limit = plain_limit(LG_FIXED_WINDOW, LG_MAX_AMOUNT, 60);
    lg_decision decision = take(limit, "k", 1);
    pthread_t thread;
    is_done = false;
    pthread_create(&thread, NULL, take_until_done, limit);
    int failures = 0;
    for (int i = 0; i < 100 && failures == 0; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(lg_take(limit, "k", 1, 1, &decision) != LG_OK || !decision.allowed);
        }
        failures += exit_status_of(child) != 0;
    }
    is_done = true;
    pthread_join(thread, NULL);
    assert_int_equal(failures, 0);
}

TEST(four_workers_on_a_file_admit_the_limit_between_them) {
    for (lg_algorithm algorithm = LG_TOKEN_BUCKET; algorithm <= LG_SLIDING_COUNTER; algorithm++) {
        lg_limit *limit = plain_limit(algorithm, 100, 60);
        pid_t workers[4];
        for (size_t i = 0; i < LENGTH(workers); i++)
            if ((workers[i] = fork()) == 0)
                _exit(passes(limit, "k", 1000));
        int passed = 0;
        for (size_t i = 0; i < LENGTH(workers); i++)
            passed += exit_status_of(workers[i]);
        assert_int_equal(passed, 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_child_does_not_hang_on_a_lock_that_another_thread_held),
        FILE_TEST(four_workers_on_a_file_admit_the_limit_between_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
