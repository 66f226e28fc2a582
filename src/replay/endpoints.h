/* Names the endpoints in a log, and remembers those that may have been flooded. */
#pragma once

#include "policy/request/request.h"
#include <glib.h>

struct endpoint_traffic {
    uint64_t id; /* first, because the struct is its own key in the table */
    uint64_t requests, clients;
    char name[]; /* a method and a path pattern in ASCII, such as "GET /users" */
};

GHashTable *endpoints_new(void);

/*
 * Finds or adds the request's endpoint, which is valid until the next call. `reading` is that of
 * its path, and `name` is working space. Returns NULL if the request should not get a rule of its
 * own.
 */
struct endpoint_traffic *endpoint_of_request(GHashTable *endpoints, const struct request *request,
                                             struct span reading, GString *name);

/* Whether it is a style sheet, script, image, font or video. */
bool is_asset(struct span path);
