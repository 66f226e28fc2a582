/* The files that settings were read from, and whether they have changed since. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* It starts zeroed. */
struct inputs {
    GSList *paths;
    uint64_t stamp; /* of each file as it was just before it was read */
};

void inputs_add(struct inputs *inputs, const char *path);
void inputs_clear(struct inputs *inputs);

/* Differs from `stamp` once a file is edited, replaced, removed, or reached by another link. */
uint64_t inputs_stamp_now(const struct inputs *inputs);
