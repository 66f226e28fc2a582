/*
 * Writes lines to a file from a background thread. If that thread falls behind, lines are dropped.
 */
#pragma once

#include "text/span.h"

struct log_writer;

/* `name` is what to call the log in warnings about it. If it is NULL, there are none. */
struct log_writer *log_writer_new(const char *name);
/* Waits up to two seconds for the queued lines to be written. Returns false if they were not. */
bool log_writer_stop(struct log_writer *writer);

/* Stops the writer first. */
void log_writer_free(struct log_writer *writer);

/*
 * Sends further lines to this file. On failure it returns false with errno set, and the current
 * file stays in use.
 */
bool log_writer_open(struct log_writer *writer, const char *path);

/* The same for a copy of an open descriptor. */
bool log_writer_open_copy(struct log_writer *writer, int fd);

/* `lines` must be whole lines. Any thread may call these two, and they never wait for the disk. */
void log_writer_add(struct log_writer *writer, struct span lines);
uint64_t log_writer_dropped(const struct log_writer *writer);
