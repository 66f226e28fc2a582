/* The headers that tell a client about its limits, and those that let a web page read them. */
#pragma once

#include "doors/common/web.h"

#define MAX_RATE_HEADERS 7

/*
 * The check that the headers describe, or NULL. Of the checks that the client may see, it is the
 * one that lg_check_matters_more() ranks first.
 */
const struct check *shown_check(const struct admission *admission);

/* The names that add_rate_headers() will send, apart from Retry-After. Returns their number. */
size_t rate_header_names(const struct web_request *web, struct span names[MAX_RATE_HEADERS]);

void add_rate_headers(struct web_request *web);

/*
 * Lets a page from a `cors` origin read the rate limit headers. If the response `is_ours`, it also
 * lets the page see the response at all. An upstream decides that for its own responses.
 */
void add_cors_headers(struct web_request *web, bool is_ours);
