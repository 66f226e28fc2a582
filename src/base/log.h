/* Messages for the operator, on standard error. Each is one line of plain text. */
#pragma once

#include <glib.h>
#include <stdatomic.h>

#include "text/span.h"

void log_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* For a message that traffic can repeat. Each call site logs at most once in ten seconds. */
#define LOG_SELDOM(...)                                                                            \
    do {                                                                                           \
        static atomic_llong quiet_until_us;                                                        \
        if (log_is_due(&quiet_until_us))                                                           \
            log_line(__VA_ARGS__);                                                                 \
    } while (0)

/*
 * From now on log_line() never waits for whoever reads standard error, and drops lines if too many
 * are unread. Call it before other threads start, and log_stop_queueing() after they have ended.
 */
void log_start_queueing(void);
void log_stop_queueing(void);
uint64_t log_dropped_lines(void);

bool log_is_due(atomic_llong *quiet_until_us);

bool is_printable_char(gunichar c);

/* Returns a copy with control characters and invalid UTF-8 escaped. The caller frees it. */
char *printable(struct span text);
