/* What the public handles hold, and how callers' structs of any version are read and written. */
#pragma once

#include <stdatomic.h>

#include "core/store.h"

#define LONGEST_NAME_IN_HEADERS 64

struct lg_store {
    struct store *counters;
    lg_store_config config;
    /* One of these two is NULL, and the other has `counters`. */
    struct memory_store *memory;
    struct file_store *file;
    lg_store *next_in_memory; /* see stores.c */
};

struct lg_limit {
    lg_store *store;
    struct rate rate;
    struct scope scope;
    bool has_addresses;
    atomic_int is_interrupted; /* waiters sleep on it as a futex */
    char header_name[LONGEST_NAME_IN_HEADERS + 1];
};

static inline bool limit_has_slots(const lg_limit *limit) {
    return limit->rate.algorithm == ALGORITHM_IN_FLIGHT;
}

/*
 * Each public struct's size in its first release. These never change, though the structs may grow.
 */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))
#define FIRST_STORE_CONFIG_SIZE SIZE_THROUGH(lg_store_config, context)
#define FIRST_LIMIT_CONFIG_SIZE SIZE_THROUGH(lg_limit_config, burst)
#define FIRST_DECISION_SIZE SIZE_THROUGH(lg_decision, index)
#define FIRST_CHECK_SIZE SIZE_THROUGH(lg_check, cost)
#define FIRST_STATISTICS_SIZE SIZE_THROUGH(lg_statistics, repairs)
#define FIRST_REQUEST_SIZE SIZE_THROUGH(lg_request, lease)
#define FIRST_REDIS_CONFIG_SIZE SIZE_THROUGH(lg_redis_config, secret)
#define FIRST_PROXIES_CONFIG_SIZE SIZE_THROUGH(lg_proxies_config, ipv6_prefix)

/* No struct will grow this large, so a larger size means that the caller did not set it. */
#define LARGEST_STRUCT_SIZE 4096

static inline bool struct_size_is_valid(size_t size, size_t first_size) {
    return size >= first_size && size <= LARGEST_STRUCT_SIZE;
}

/*
 * Copies a caller's struct, which may come from an older or newer header. Fields that the caller's
 * version lacks become zero. Fields that this version lacks must be zero, or it is an error.
 */
lg_status lg_struct_read(void *ours, size_t our_size, size_t first_size, const void *theirs,
                         size_t their_size);

/* The reverse, for a struct that starts with its size. The caller's own fields become zero. */
void lg_struct_write(void *theirs, size_t their_size, const void *ours, size_t our_size);
