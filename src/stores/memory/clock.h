/* The memory store's clock. It is monotonic, and starts at the current Unix time. */
#pragma once

#include <stdint.h>
#include <time.h>

struct steady_clock {
    int64_t offset_us;
};

static inline int64_t clock_read_us(clockid_t id) {
    struct timespec now;
    clock_gettime(id, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline struct timespec timespec_of(int64_t time_us) {
    return (struct timespec){time_us / 1000000, time_us % 1000000 * 1000};
}

static inline struct steady_clock steady_clock_start(void) {
    int64_t wall_us = clock_read_us(CLOCK_REALTIME);
    return (struct steady_clock){wall_us - clock_read_us(CLOCK_MONOTONIC)};
}

static inline int64_t steady_clock_now(struct steady_clock clock) {
    return clock_read_us(CLOCK_MONOTONIC) + clock.offset_us;
}
