/*
 * Kills processes at random instants while they use a file. Their clients come and go, so tables
 * grow, slots move and rings are reallocated. The counters of other clients must stay as they are
 * in a store in memory that was given the same requests.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "library/fixture.h"

enum { FILES = 30, ROUNDS = 50, WORKERS = 2, BYSTANDERS = 12, KINDS = 6, BYSTANDERS_LIMIT = 50 };

static const lg_algorithm ALGORITHMS[KINDS] = {LG_TOKEN_BUCKET, LG_LEAKY_BUCKET,    LG_FIXED_WINDOW,
                                               LG_SLIDING_LOG,  LG_SLIDING_COUNTER, LG_IN_FLIGHT};

static struct {
    _Atomic int64_t now_us;
    /* How many takes from the workers' common counter have begun, and how many have returned. */
    _Atomic uint64_t begun, returned;
} * shared;

static lg_limit *brief[KINDS], *lasting[KINDS], *expected[KINDS], *common;

static int64_t shared_clock(void *context) {
    return shared->now_us;
}

static const lg_store_config CONFIG = {sizeof CONFIG, 3 << 20, shared_clock, NULL, NULL};

static lg_limit *make_limit(lg_store *in, lg_algorithm algorithm, uint64_t count,
                            int64_t period_us) {
    lg_limit_config config = {
        sizeof config, period_us < LG_DAY ? "brief" : "lasting", algorithm, count,
        period_us,     algorithm == LG_LEAKY_BUCKET ? count : 0, 0};
    lg_limit *limit;
    assert_int_equal(lg_limit_new(in, &config, &limit), LG_OK);
    return limit;
}

static void be_killed_after(long nanoseconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL);
}

static lg_status make_any_call(unsigned *seed) {
    lg_decision decision = LG_DECISION_INIT;
    int keys[3];
    lg_check checks[LENGTH(keys)];
    for (size_t i = 0; i < LENGTH(keys); i++) {
        keys[i] = rand_r(seed) % 2 ? rand_r(seed) % 8 : rand_r(seed);
        checks[i] = (lg_check){brief[rand_r(seed) % KINDS], &keys[i], sizeof *keys, 1};
    }
    shared->now_us += LG_MILLISECOND;
    switch (rand_r(seed) % 16) {
    case 0:
        return lg_reset(checks->limit, keys, sizeof *keys);
    case 1:
        return lg_hold(checks->limit, keys, sizeof *keys, 5 * LG_MILLISECOND);
    case 2:
        shared->begun++;
        lg_status status = lg_take(common, "all", 3, 1, &decision);
        shared->returned++;
        return status;
    default:
        return lg_take_all(checks, 1 + (size_t)rand_r(seed) % 3, sizeof *checks, &decision, NULL,
                           0);
    }
}

static pid_t start_worker(bool only_opens) {
    unsigned seed = random_below(UINT32_MAX);
    pid_t worker = fork();
    if (worker > 0)
        return worker;
    be_killed_after(1 + rand_r(&seed) % 1000000);
    if (only_opens)
        for (lg_store *own; lg_store_open(store_path, &CONFIG, &own) == LG_OK;)
            lg_store_free(own);
    else
        while (make_any_call(&seed) == LG_OK)
            continue;
    _exit(1);
}

static void await_kill(pid_t worker) {
    int status;
    assert_int_equal(waitpid(worker, &status, 0), worker);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

/* A lock that a dead process kept would make these calls fail. */
static void compare_bystanders(bool one_spends) {
    uint32_t spender = one_spends ? random_below(KINDS * BYSTANDERS) : UINT32_MAX;
    for (uint32_t key = 0; key < KINDS * BYSTANDERS; key++) {
        lg_decision got = LG_DECISION_INIT;
        lg_decision wanted = LG_DECISION_INIT;
        bool spends = !one_spends || key == spender;
        uint64_t cost = spends ? 1 : BYSTANDERS_LIMIT;
        assert_int_equal(
            (spends ? lg_take : lg_peek)(lasting[key % KINDS], &key, sizeof key, cost, &got),
            LG_OK);
        (spends ? lg_take : lg_peek)(expected[key % KINDS], &key, sizeof key, cost, &wanted);
        assert_int_equal(got.remaining, wanted.remaining);
        assert_int_equal(got.retry_after_us, wanted.retry_after_us);
        assert_int_equal(got.reset_after_us, wanted.reset_after_us);
    }
}

/* Returns how many of the kills came in the middle of a change. */
static uint64_t kill_workers_of_a_new_file(void) {
    lg_store *memory;
    assert_int_equal(truncate(store_path, 0), 0);
    shared->begun = shared->returned = 0;
    await_kill(start_worker(true));
    assert_int_equal(lg_store_open(store_path, &CONFIG, &store), LG_OK);
    assert_int_equal(lg_store_new(&CONFIG, &memory), LG_OK);
    common = make_limit(store, LG_FIXED_WINDOW, LG_MAX_AMOUNT, LG_MAX_PERIOD);
    for (int i = 0; i < KINDS; i++) {
        brief[i] = make_limit(store, ALGORITHMS[i], 40, LG_SECOND);
        lasting[i] = make_limit(store, ALGORITHMS[i], BYSTANDERS_LIMIT, 300 * LG_DAY);
        expected[i] = make_limit(memory, ALGORITHMS[i], BYSTANDERS_LIMIT, 300 * LG_DAY);
    }
    for (int i = 0; i < 5; i++, shared->now_us++)
        compare_bystanders(false);

    for (int round = 0; round < ROUNDS; round++) {
        pid_t workers[WORKERS];
        for (int i = 0; i < WORKERS; i++)
            workers[i] = start_worker(random_below(20) == 0);
        for (int i = 0; i < WORKERS; i++)
            await_kill(workers[i]);
        compare_bystanders(true);
    }

    lg_statistics statistics = LG_STATISTICS_INIT;
    assert_int_equal(lg_store_statistics(store, &statistics), LG_OK);
    assert_in_range(LG_MAX_AMOUNT - take(common, "all", 0).remaining, shared->returned,
                    shared->begun);
    for (int i = 0; i < KINDS; i++) {
        lg_limit_free(brief[i]);
        lg_limit_free(lasting[i]);
        lg_limit_free(expected[i]);
    }
    lg_limit_free(common);
    lg_store_free(memory);
    free_store();
    /* Opening checks every slot and ring. */
    assert_int_equal(lg_store_open(store_path, &CONFIG, &store), LG_OK);
    free_store();
    return statistics.repairs;
}

TEST(a_killed_process_blocks_nobody_and_changes_no_other_counter) {
    free_store();
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    shared->now_us = START;
    uint64_t repairs = 0;
    for (int i = 0; i < FILES; i++)
        repairs += kill_workers_of_a_new_file();
    print_message("%d kills needed %d repairs.\n", FILES * ROUNDS * WORKERS, (int)repairs);
    assert_true(repairs > FILES * ROUNDS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_killed_process_blocks_nobody_and_changes_no_other_counter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
