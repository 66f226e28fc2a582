/* Lists of addresses, as in `trusted_proxies` and an `ip` condition. */
#pragma once

#include "config/reader.h"
#include "text/address.h"

/* Each item is an address, a range, the name of a built-in list, or file:PATH. */
struct ranges ranges_read(struct reader *reader, const struct node *node);

/* `name` is "private" or "cloudflare". */
struct ranges ranges_named(struct arena *arena, const char *name);
