/* Code that the fuzz targets share. Each target defines fuzz(), which aborts if a check fails. */
#pragma once

#include "doors/common/door.h"

void fuzz(struct span input);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the policy in fuzz/policy.yaml, which is loaded once. */
struct policy *fuzz_policy(void);

/*
 * Sends the input to a real door in a few pieces, shuts down the sending side of the connection,
 * and waits until the door closes it.
 */
void converse(const struct door_type *type, struct span input);
