/* Collects the decisions of several requests, and writes them as one call of the script. */
#pragma once

#include "base/resp.h"
#include "stores/redis/format/format.h"

/* A zeroed struct is an empty batch. */
struct batch {
    struct buffer keys; /* already encoded as arguments of the command */
    size_t key_count;
    struct buffer input;
    struct buffer long_keys; /* the indexes of those that may be long; see rings.lua */
    size_t last_start;       /* the offset in `input` of the last decision */
};

/* Adds the checks of one request. Unless `may_pass` is set, they are judged but spend nothing. */
void batch_add(struct batch *batch, const char *prefix, const struct check *checks, size_t count,
               bool may_pass);
void batch_add_exchange(struct batch *batch, const char *prefix, const struct check *check,
                        const struct redis_exchange *exchange);
/* Adds the EVALSHA command to `out`, or EVAL if `with_script` is set, and empties the batch. */
void batch_write(struct batch *batch, bool with_script, struct buffer *out);
void batch_free(struct batch *batch);
