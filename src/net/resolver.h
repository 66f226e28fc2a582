/*
 * Resolves host names with getaddrinfo(), on a separate thread for each look-up. A name is looked
 * up again every few seconds while it is in use, and keeps its old addresses if a look-up fails.
 */
#pragma once

#include <glib.h>

#include "text/address.h"

#define MAX_ADDRESSES 256
/* How old a name's addresses may be while it is in use. */
#define MAX_NAME_AGE_US INT64_C(5000000)

struct name;

struct addresses {
    struct address items[MAX_ADDRESSES];
    size_t count;
};

/*
 * Returns the shared record for a host name or IP address. Records are never freed, so a reload
 * keeps the known addresses and never waits for the resolver.
 */
struct name *name_of(const char *host);

/* A record that stands for one address. It is not shared, so the caller frees it with g_free(). */
struct name *name_for_address(struct address address);

/* Starts a look-up if the last one is at least `max_age_us` old. Returns true while one runs. */
bool name_refresh(struct name *name, int64_t now_us, int64_t max_age_us);

/* A number that changes whenever the set of addresses does. */
unsigned name_version(const struct name *name);

/* Copies the known addresses. Returns why the last look-up failed, or NULL if it did not. */
const char *name_addresses(struct name *name, struct addresses *addresses);
