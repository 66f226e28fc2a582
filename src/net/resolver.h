/*
 * Host names, looked up with the system's resolver on a thread of their own. A name is looked up
 * again every few seconds while it is in use, and keeps its addresses if a look-up fails.
 */
#pragma once

#include "base/address.h"

#define MAX_ADDRESSES 16

struct name;

struct addresses {
    struct address items[MAX_ADDRESSES];
    size_t count;
};

/* Names last as long as the process, so a reload never waits for the resolver. */
struct name *name_of(const char *host);

/* Starts a look-up if the last is `max_age_us` old. Returns true while one is under way. */
bool name_refresh(struct name *name, int64_t now_us, int64_t max_age_us);

/* Changes whenever the addresses do. */
unsigned name_version(const struct name *name);

/* Returns why the last look-up failed, or NULL. */
const char *name_addresses(struct name *name, struct addresses *addresses);
