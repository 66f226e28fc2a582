/*
 * After an upgrade, the old process still decides and settles requests. Its relay is a store that
 * has the new process answer each call, so that there is only ever one table and limits stay exact.
 * The calling thread waits for the answer, which is acceptable in a process that is winding down.
 */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "stores/memory/store.h"

/* Threads share it. Without a channel, it passes calls to the process's own memory store. */
struct relay {
    struct store store;
    struct memory_store *memory;
    pthread_mutex_t lock; /* guards the rest; whoever holds it keeps the table from changing */
    int channel;          /* to the successor, or -1 */
    struct buffer message;
};

void relay_init(struct relay *relay, struct memory_store *memory);
void relay_free(struct relay *relay);

/*
 * The new process's side: has the store answer one call. Returns false once the channel has ended,
 * or if it cannot understand the call.
 */
bool relay_answer_call(int channel, struct store *store, struct buffer *message);
