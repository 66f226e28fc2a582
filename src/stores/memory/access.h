/* Reads one counter from a locked segment in memory, and writes it back once it has changed. */
#pragma once

#include "stores/memory/answer.h"

extern const struct access_methods lg_memory_access;

/* Three of those methods. `table` is a struct table. */
void lg_access_begin(struct counter_access *access, void *table, struct fingerprint fingerprint);
void lg_access_grow_ring(struct counter_access *access, float usage_ratio);
void lg_access_save(struct counter_access *access, int64_t ttl_us, float usage_ratio);
