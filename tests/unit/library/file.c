/* A store file that is reopened, damaged or full. The offsets are those of docs/store-file.md. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "library/fixture.h"

enum {
    VERSION_AT = 8,
    HASH_KEY_AT = 16,
    BOOT_ID_AT = 64,
    SEGMENT_AT = 4096,
    SLOTS_AT = SEGMENT_AT + 2240,
    ENTRIES_AT = SLOTS_AT + 16384 * 32,
    FILE_SIZE = SEGMENT_AT + 1050816,
    CLIENTS = 40,
};

static char saved[FILE_SIZE];

static size_t read_file(char *bytes) {
    int file = open(store_path, O_RDONLY);
    ssize_t size = read(file, bytes, FILE_SIZE);
    close(file);
    assert_true(size >= 0);
    return (size_t)size;
}

static void overwrite(off_t offset, const void *bytes, size_t size) {
    int file = open(store_path, O_WRONLY);
    assert_int_equal(pwrite(file, bytes, size, offset), size);
    close(file);
}

/* Each client takes once under three limits. Returns the first error. */
static lg_status take_for_all(uint64_t *remaining) {
    const lg_algorithm algorithms[] = {LG_TOKEN_BUCKET, LG_SLIDING_LOG, LG_IN_FLIGHT};
    lg_status status = LG_OK;
    *remaining = 0;
    for (size_t i = 0; i < LENGTH(algorithms); i++) {
        lg_limit *limit = plain_limit(algorithms[i], 10, 3600);
        lg_decision decision = LG_DECISION_INIT;
        for (int key = 0; key < CLIENTS && status == LG_OK; key++, now++) {
            status = lg_take(limit, &key, sizeof key, 1, &decision);
            *remaining += decision.remaining;
        }
        lg_limit_free(limits[--limit_count]);
    }
    return status;
}

static void fill_and_close(void) {
    uint64_t remaining;
    for (int i = 0; i < 3; i++)
        assert_int_equal(take_for_all(&remaining), LG_OK);
    free_store();
    assert_int_equal(read_file(saved), FILE_SIZE);
}

static void expect_usage_is_kept(void) {
    uint64_t remaining;
    assert_int_equal(open_path(&store), LG_OK);
    assert_int_equal(take_for_all(&remaining), LG_OK);
    assert_int_equal(remaining, 3 * CLIENTS * 6);
    free_store();
}

/* Then it puts the saved file back. */
static void expect_refusal(lg_status expected, const char *words) {
    static char before[FILE_SIZE];
    static char after[FILE_SIZE];
    size_t size = read_file(before);
    assert_int_equal(open_path(&store), expected);
    assert_null(store);
    assert_non_null(strstr(lg_strerror(expected), words));
    assert_int_equal(read_file(after), size);
    assert_true(memcmp(before, after, size) == 0);
    overwrite(0, saved, FILE_SIZE);
}

TEST(usage_outlives_a_restart_and_a_reboot_with_a_lock_held) {
    fill_and_close();
    expect_usage_is_kept();
    overwrite(0, saved, FILE_SIZE);
    overwrite(BOOT_ID_AT, "another boot", 12);
    overwrite(SEGMENT_AT, &(int){getpid()}, sizeof(int));
    expect_usage_is_kept();
}

TEST(a_file_that_cannot_be_used_says_why_and_is_left_as_it_is) {
    fill_and_close();
    overwrite(0, "root:x:0:0", 10);
    expect_refusal(LG_ERROR_NOT_A_STORE, "not a Lifeguard store");
    overwrite(VERSION_AT, "\2", 1);
    expect_refusal(LG_ERROR_NEWER, "newer");
    overwrite(HASH_KEY_AT, "another key", 11);
    expect_refusal(LG_ERROR_DAMAGED, "damaged");
    overwrite(SLOTS_AT, "this is not a counter, but some text", 32);
    expect_refusal(LG_ERROR_DAMAGED, "damaged");
    overwrite(ENTRIES_AT, (char[4096]){0}, 4096);
    expect_refusal(LG_ERROR_DAMAGED, "damaged");
    const off_t sizes[] = {1, 8, 103, 104, SEGMENT_AT, SLOTS_AT + 1, FILE_SIZE - 1};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        assert_int_equal(truncate(store_path, sizes[i]), 0);
        expect_refusal(LG_ERROR_TRUNCATED, "truncated");
    }
    expect_usage_is_kept();
    assert_int_equal(lg_store_open("/nowhere/limits", NULL, &store), LG_ERROR_FILE);
    assert_int_equal(errno, ENOENT);
    assert_int_equal(lg_store_open("/dev/null", NULL, &store), LG_ERROR_NOT_A_STORE);
}

TEST(a_file_that_may_not_grow_is_an_error_and_works_later) {
    free_store();
    assert_int_equal(unlink(store_path), 0);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE / 2, usual.rlim_max});
    lg_status status = open_path(&store);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, LG_ERROR_DISK_FULL);
    assert_int_equal(open_path(&store), LG_OK);
    struct stat about;
    stat(store_path, &about);
    assert_int_equal(about.st_mode & 0777, 0600);
    assert_true(about.st_blocks * 512 >= FILE_SIZE);
}

/* The lock's own bytes are left out while the file is open, as they belong to the C library. */
TEST(damage_anywhere_gives_an_error_or_a_decision_and_never_a_crash) {
    fill_and_close();
    const uint32_t regions[][2] = {
        {SEGMENT_AT + 64, 160}, {SLOTS_AT, 256 * 32}, {ENTRIES_AT, 80 * 64}, {0, 104}};
    int errors = 0;
    for (int trial = 0; trial < 600; trial++) {
        bool is_in_use = trial % 2;
        overwrite(0, saved, ENTRIES_AT + 16384);
        if (is_in_use)
            assert_int_equal(open_path(&store), LG_OK);
        const uint32_t *region = regions[random_below(LENGTH(regions))];
        char noise[24];
        assert_int_equal(getentropy(noise, sizeof noise), 0);
        overwrite(region[0] + random_below(region[1]), noise, 1 + random_below(sizeof noise));
        lg_status status = is_in_use ? LG_OK : open_path(&store);
        uint64_t remaining;
        for (int i = 0; i < 4 && status == LG_OK; i++)
            status = take_for_all(&remaining);
        assert_true(status == LG_OK ||
                    (status >= LG_ERROR_NOT_A_STORE && status <= LG_ERROR_DAMAGED));
        errors += status != LG_OK;
        free_store();
    }
    assert_in_range(errors, 100, 590);
}

TEST(a_stopped_process_makes_calls_fail_and_not_hang) {
    lg_limit *limit = plain_limit(LG_FIXED_WINDOW, LG_MAX_AMOUNT, 60);
    lg_decision decision = LG_DECISION_INIT;
    pid_t child = fork();
    if (child == 0)
        for (;;)
            lg_take(limit, "k", 1, 1, &decision);
    lg_status status = LG_OK;
    for (int i = 0; i < 10000 && status == LG_OK; i++) {
        kill(child, SIGCONT);
        usleep(200);
        kill(child, SIGSTOP);
        waitpid(child, NULL, WUNTRACED);
        status = lg_take(limit, "k", 1, 1, &decision);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(status, LG_ERROR_BUSY);
    assert_true(take(limit, "k", 1).allowed);
}

TEST(statistics_count_keys_and_evictions) {
    lg_limit *limit = plain_limit(LG_TOKEN_BUCKET, 10, 60);
    lg_decision decision = LG_DECISION_INIT;
    lg_statistics statistics = LG_STATISTICS_INIT;
    for (uint64_t key = 1; key <= 100000; key++) {
        assert_int_equal(lg_take(limit, &key, sizeof key, 1, &decision), LG_OK);
        if (key != 14000 && key != 100000)
            continue;
        assert_int_equal(lg_store_statistics(store, &statistics), LG_OK);
        assert_int_equal(statistics.keys + statistics.evictions, key);
        assert_int_equal(statistics.evictions > 0, key == 100000);
        assert_in_range(statistics.used_bytes, statistics.keys * 32, statistics.max_bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILE_TEST(usage_outlives_a_restart_and_a_reboot_with_a_lock_held),
        FILE_TEST(a_file_that_cannot_be_used_says_why_and_is_left_as_it_is),
        FILE_TEST(a_file_that_may_not_grow_is_an_error_and_works_later),
        FILE_TEST(damage_anywhere_gives_an_error_or_a_decision_and_never_a_crash),
        FILE_TEST(a_stopped_process_makes_calls_fail_and_not_hang),
        STORE_TEST(statistics_count_keys_and_evictions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
