/*
 * Remembers the IDs of the latest refused requests, so that an operator can find the client from an
 * ID that it quotes. A client that is refused often replaces its own older IDs, so its flood does
 * not erase those of others.
 */
#pragma once

#include "monitor/top.h"

struct refused_ids;

struct refused_ids *refused_ids_new(void);
void refused_ids_free(struct refused_ids *refused_ids);

void refused_ids_note(struct refused_ids *refused_ids, uint64_t rule, const struct check *check,
                      struct span id, int64_t wall_us);

typedef bool id_test(struct span id, const void *context);

/* Returns a copy of the client of the latest request whose ID passes the test, or NULL. */
struct top_client *refused_ids_find(struct refused_ids *refused_ids, id_test *test,
                                    const void *context, int64_t *wall_us);
