/*
 * Makes each of the library's allocations fail in turn. The linker's --wrap option redirects the
 * library's calls of malloc(), mmap() and the like to this file.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "library/fixture.h"

#define CLIENTS 400

static long requests, failing_from, failing_to, held;

static bool is_granted(void) {
    bool fails = ++requests >= failing_from && requests <= failing_to;
    return !fails;
}

void *__real_malloc(size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *block);
void *__real_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *at, size_t size);

static void *counted(void *block) {
    held += block != NULL;
    return block;
}

void *__wrap_malloc(size_t size) {
    return counted(is_granted() ? __real_malloc(size) : NULL);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return counted(is_granted() ? __real_aligned_alloc(alignment, size) : NULL);
}

void __wrap_free(void *block) {
    held -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    if (!is_granted())
        return MAP_FAILED;
    held += (long)size;
    return __real_mmap(at, size, protection, flags, fd, offset);
}

int __wrap_munmap(void *at, size_t size) {
    held -= (long)size;
    return __real_munmap(at, size);
}

/*
 * Makes the sliding logs and the table grow and shrink. Whichever allocation fails, a client that
 * has reached its limit must still be refused.
 */
static void use(const lg_limit *log) {
    int passed = 0;
    for (int i = 0; i < 20; i++, now += LG_SECOND)
        passed += passes(log, "full", 1);
    assert_int_equal(passed, 9);
    lg_decision decision = LG_DECISION_INIT;
    for (int client = 0; client < CLIENTS; client++) {
        assert_int_equal(lg_take(log, &client, sizeof client, 1, &decision), LG_OK);
        assert_true(decision.allowed);
    }
    assert_int_equal(passes(log, "full", 1), 0);
    assert_int_equal(lg_refund(log, "full", 4, 7, LG_ANY_TIME, NULL), LG_OK);
    now += LG_HOUR;
    assert_int_equal(passes(log, "full", 8 * CLIENTS), 9);
}

static void live_once(void) {
    now = START;
    requests = 0;
    lg_store_config config = {sizeof config, 96 << 10, test_clock, test_sleep, &now};
    lg_limit_config numbers = {sizeof numbers, "a", LG_SLIDING_LOG, 9, LG_MINUTE, 0, 0};
    lg_limit *log = NULL;
    lg_status status = lg_store_new(&config, &store);
    if (status == LG_OK)
        status = lg_limit_new(store, &numbers, &log);
    assert_int_equal(status, log ? LG_OK : LG_ERROR_MEMORY);
    if (log)
        use(log);
    lg_limit_free(log);
    lg_store_free(store);
    assert_int_equal(held, 0);
}

TEST(each_allocation_may_fail_alone_or_with_all_after_it) {
    live_once();
    long all = requests;
    assert_true(all > 10);
    for (failing_from = 1; failing_from <= all; failing_from++) {
        failing_to = failing_from;
        live_once();
        failing_to = INT32_MAX;
        live_once();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail_alone_or_with_all_after_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
