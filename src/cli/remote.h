/* Asks a running node's admin listener. */
#pragma once

#include <jansson.h>

#define DEFAULT_ADMIN "http://127.0.0.1:9090"

/*
 * A POST if there is a `body`, and otherwise a GET. Returns the answer, whatever its status; or
 * NULL, with `problem` set to a message to free.
 */
json_t *remote_call(const char *admin, const char *path, const json_t *body, int *status,
                    char **problem);
