/* A store whose clock the test controls, and short wrappers for the public calls. */
#pragma once

#include <lifeguard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unit.h"

/* This time is a multiple of every period in these tests, so a window starts at it. */
#define START (20000 * LG_DAY)
#define MAX_LIMITS 16
#define MEMORY_TEST(name) cmocka_unit_test_setup_teardown(name, open_store, close_store)
#define FILE_TEST(name)                                                                            \
    { #name " (file)", name, open_file_store, close_store, NULL }
#define STORE_TEST(name) MEMORY_TEST(name), FILE_TEST(name)
#define EACH_ALGORITHM(algorithm)                                                                  \
    for (lg_algorithm algorithm = LG_TOKEN_BUCKET; (algorithm) <= LG_SLIDING_COUNTER; (algorithm)++)

static lg_store *store;
static lg_limit *limits[MAX_LIMITS];
static size_t limit_count;
static int64_t now;
static char store_path[64];

static inline int64_t test_clock(void *context) {
    return *(int64_t *)context;
}

static inline void test_sleep(void *context, int64_t duration_us) {
    *(int64_t *)context += duration_us;
}

static inline int open_store(void **state) {
    now = START;
    lg_store_config config = {sizeof config, 1 << 20, test_clock, test_sleep, &now};
    return lg_store_new(&config, &store);
}

/* Opens the file at `store_path`, or creates it with one segment. */
static inline lg_status open_path(lg_store **opened) {
    lg_store_config config = {sizeof config, 1 << 20, test_clock, test_sleep, &now};
    return lg_store_open(store_path, &config, opened);
}

static inline int open_file_store(void **state) {
    now = START;
    strcpy(store_path, "/tmp/lifeguard-test-XXXXXX");
    close(mkstemp(store_path));
    return open_path(&store);
}

static inline void free_store(void) {
    while (limit_count > 0)
        lg_limit_free(limits[--limit_count]);
    lg_store_free(store);
    store = NULL;
}

static inline int close_store(void **state) {
    free_store();
    unlink(store_path);
    return 0;
}

/* It follows from the run's seed. */
static inline uint32_t random_below(uint32_t bound) {
    uint32_t number;
    assert_int_equal(getentropy(&number, sizeof number), 0);
    return number % bound;
}

static inline void at(double seconds) {
    now = START + (int64_t)(seconds * 1e6 + (seconds < 0 ? -0.5 : 0.5));
}

static inline lg_limit *limit_of(const char *name, lg_algorithm algorithm, uint64_t count,
                                 int64_t seconds, uint64_t burst) {
    lg_limit_config config = {sizeof config, name, algorithm, count, seconds * LG_SECOND, burst, 0};
    assert_true(limit_count < MAX_LIMITS);
    assert_int_equal(lg_limit_new(store, &config, &limits[limit_count]), LG_OK);
    return limits[limit_count++];
}

/* With any algorithm, a client may send `count` at once. */
static inline lg_limit *plain_limit(lg_algorithm algorithm, uint64_t count, int64_t seconds) {
    return limit_of("a", algorithm, count, seconds, algorithm == LG_LEAKY_BUCKET ? count : 0);
}

static inline lg_decision take(const lg_limit *limit, const char *key, uint64_t cost) {
    lg_decision decision = LG_DECISION_INIT;
    assert_int_equal(lg_take(limit, key, strlen(key), cost, &decision), LG_OK);
    return decision;
}

static inline int passes(const lg_limit *limit, const char *key, int requests) {
    int passed = 0;
    for (int i = 0; i < requests; i++)
        passed += take(limit, key, 1).allowed;
    return passed;
}
