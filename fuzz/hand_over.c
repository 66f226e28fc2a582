/*
 * Fuzzes what the old process sends in an upgrade. An input is its messages, each with its size in
 * one byte: first the state, and then calls. The `state` target covers the counters' own numbers.
 */
#include <unistd.h>

#include "server/upgrade/channel.h"
#include "server/upgrade/predecessor.h"
#include "server/upgrade/relay.h"
#include "support.h"

/* Small messages take much room in a socket, and nobody reads until all have been sent. */
#define MAX_MESSAGES 16

/* The numbers of a call are trusted, as they come from Lifeguard. Its shape must be right. */
static bool inspect_call(struct store *store, struct store_call *call) {
    for (size_t i = 0; i < call->count; i++) {
        const struct check *check = &call->checks[i];
        g_assert_true(check->operation <= OPERATION_CANCEL &&
                      check->rate.algorithm < ALGORITHM_BAN);
        lg_scope(check->client, check->client_size, check->rate.algorithm, 0);
    }
    return true;
}

static void send_messages(int channel, struct span input) {
    for (int i = 0; i < MAX_MESSAGES && input.size > 0; i++) {
        struct span message = span_first(span_after(input, 1), (unsigned char)*input.data);
        g_assert_true(channel_send(channel, message));
        input = span_after(input, 1 + message.size);
    }
    shutdown(channel, SHUT_WR);
}

void fuzz(struct span input) {
    int ends[2];
    g_assert_true(channel_open(ends));
    send_messages(ends[0], input);
    char descriptors[32];
    g_snprintf(descriptors, sizeof descriptors, "channel=%d", ends[1]);
    g_setenv(UPGRADE_VARIABLE, descriptors, TRUE);
    struct predecessor *predecessor = predecessor_find();
    struct memory_store memory;
    g_assert_true(lg_memory_store_open(&memory, TABLE_MIN_CAP) == LG_OK);
    int64_t paused_until_us;
    if (predecessor_take_state(predecessor, &memory, &paused_until_us)) {
        struct check check = {.rate = {ALGORITHM_SLIDING_LOG, 9, 9, LG_DAY, {0}}, .client = ""};
        memory.store.run(&memory.store, &(struct store_call){.checks = &check, .count = 1});
        g_assert_true(check.verdict.at_us >= 0);
        struct buffer message = {0};
        while (relay_answer_call(ends[1], &(struct store){.run = inspect_call}, &message)) {
        }
        buffer_free(&message);
    }
    predecessor_free(predecessor);
    lg_memory_store_close(&memory);
    close(ends[0]);
    close(ends[1]);
}
