/*
 * Measures the library. The arguments are KEYS BATCH THREADS [FILE]. For each empty line on
 * standard input, it runs one round and prints the nanoseconds per decision. library.go does the
 * same work.
 */
#include <lifeguard.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEY_SIZE 16
#define CALLS ((size_t)1 << 21)
#define MAX_BATCH 256
#define MAX_THREADS 2

static lg_limit *limit;
static size_t batch;
static char keys[MAX_THREADS][CALLS * KEY_SIZE + 1];

static bool take(const char *key, uint64_t cost) {
    lg_decision decision = LG_DECISION_INIT;
    return lg_take(limit, key, KEY_SIZE, cost, &decision) == LG_OK && decision.allowed;
}

static bool take_batch(const char *first) {
    lg_check checks[MAX_BATCH];
    lg_decision decisions[MAX_BATCH];
    for (size_t i = 0; i < batch; i++)
        checks[i] = (lg_check){limit, first + i * KEY_SIZE, KEY_SIZE, 1};
    bool allowed = lg_take_batch(checks, batch, sizeof *checks, decisions, sizeof *decisions) == 0;
    for (size_t i = 0; i < batch; i++)
        allowed = allowed && decisions[i].allowed;
    return allowed;
}

static void *work(void *own_keys) {
    for (size_t i = 0; i < CALLS; i += batch) {
        const char *key = (const char *)own_keys + i * KEY_SIZE;
        if (!(batch > 1 ? take_batch(key) : take(key, 1)))
            abort();
    }
    return NULL;
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    unsigned long count = argc >= 4 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0)
        return 2;
    batch = strtoul(argv[2], NULL, 10);
    size_t threads = strtoul(argv[3], NULL, 10);
    /* The bucket drains so slowly that no counter expires during the run. */
    lg_limit_config config = {sizeof config, "api", LG_TOKEN_BUCKET, 1, LG_HOUR, 100000, 0};
    lg_store_config room = {sizeof room, .memory_bytes = 128 << 20};
    lg_store *store;
    if (batch > MAX_BATCH || threads > MAX_THREADS ||
        (argc > 4 ? lg_store_open(argv[4], &room, &store) : lg_store_new(NULL, &store)) != LG_OK ||
        lg_limit_new(store, &config, &limit) != LG_OK || !take("the limit fires.", config.burst) ||
        take("the limit fires.", 1))
        return 1;
    for (unsigned long i = 0; i < count; i++) {
        snprintf(keys[0], sizeof *keys, "key-%012lu", i);
        take(keys[0], 1);
    }
    uint64_t random = 1;
    for (size_t i = 0; i < threads * CALLS; i++) {
        random = random * 6364136223846793005U + 1;
        snprintf(keys[i / CALLS] + i % CALLS * KEY_SIZE, KEY_SIZE + 1, "key-%012u",
                 (unsigned)((random >> 33) % count));
    }
    while (getchar() == '\n') {
        pthread_t workers[MAX_THREADS];
        double start = now_ns();
        for (size_t i = 0; i < threads; i++)
            if (pthread_create(&workers[i], NULL, work, keys[i]) != 0)
                return 1;
        for (size_t i = 0; i < threads; i++)
            pthread_join(workers[i], NULL);
        printf("%f\n", (now_ns() - start) / (double)(threads * CALLS));
        fflush(stdout);
    }
    return 0;
}
