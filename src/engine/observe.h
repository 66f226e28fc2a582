/* Tells the monitor of decisions: counts, top clients and the decision log. */
#pragma once

#include <time.h>

#include "engine/engine.h"

static inline int64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* As the decision log spells them. */
extern const char *const OPERATION_NAMES[];

/* What a check counts as for its rule. */
enum result result_of(const struct check *check, enum outcome outcome);

/* The engine calls this for each decision, once it is answered. */
void observe_decision(const struct decision *decision);

/* A door calls this when the request of an answered decision ends. `status` is 0 if unknown. */
void observe_request(const struct decision *decision, const struct request *request, int status);
