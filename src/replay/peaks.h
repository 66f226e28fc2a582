/* Measures the most that each client asks of each rule in one period, if nothing is refused. */
#pragma once

#include <jansson.h>

#include "replay/simulation.h"

struct peaks *peaks_new(const struct policy *policy);
/* It ignores NULL. */
void peaks_free(struct peaks *peaks);

/* `rule` is an index into the policy's rules, and `id` is that of the check's client. */
void peaks_add(struct peaks *peaks, size_t rule, uint64_t id, struct check check, int64_t now_us);

/* Returns 0 if the client is not among those that are remembered. */
uint64_t peak_of_client(const struct peaks *peaks, size_t rule, uint64_t id);
uint64_t highest_peak(const struct peaks *peaks, size_t rule);

/* A histogram of the clients by their peaks. Every round number and the rule's count end a bin. */
json_t *peaks_by_count(const struct peaks *peaks, size_t rule);
/* The same, in bins that are shares of the rule's count. */
json_t *peaks_by_percent(const struct peaks *peaks, size_t rule);
