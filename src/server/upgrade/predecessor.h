/* The new process's side of an upgrade. successor.h describes the steps. */
#pragma once

#include "server/upgrade/successor.h"
#include "text/address.h"

struct predecessor;

/*
 * Returns NULL unless an upgrade has started this process. Call it before any thread starts. The
 * other functions take that NULL for a predecessor that has nothing to give.
 */
struct predecessor *predecessor_find(void);

/* These two return a descriptor that the caller then owns, or -1. */
int predecessor_take_state_lock(struct predecessor *predecessor);
/* If the port is 0, it is the listener of that name that fits. */
int predecessor_take_listener(struct predecessor *predecessor, const char *name,
                              const union endpoint *endpoint);

/* Fills an empty store that nothing uses yet. On failure it logs, and returns false. */
bool predecessor_take_state(struct predecessor *predecessor, struct memory_store *memory,
                            int64_t *paused_until_us);

/* Says that this process is serving, and starts a thread that has `store` answer the old one. */
void predecessor_relieve(struct predecessor *predecessor, struct store *store);

/* Whether the old process may still have usage to settle. */
bool predecessor_is_running(const struct predecessor *predecessor);

void predecessor_free(struct predecessor *predecessor);
