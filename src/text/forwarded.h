/* Reads the header in which proxies name the client: X-Forwarded-For, Forwarded or another. */
#pragma once

#include "text/address.h"

/*
 * Moves `client`, which is a trusted proxy, leftwards through one line of the header. Returns true
 * if the line has only trusted proxies, so that the line before it must be read too.
 */
bool follow_proxies(struct header field, struct ranges trusted, struct address *client);
