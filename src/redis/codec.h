/* What goes to the script and comes back. Keys and digests are stored formats, and never change. */
#pragma once

#include "base/buffer.h"
#include "core/check.h"

#define CLUSTER_SLOTS 16384

/* All that Redis learns of a client. Every check here has one as its `client`. */
struct digest {
    unsigned char bytes[16];
};

/* `secret` is all zeros if the policy has none. */
struct digest digest_of(struct span client, const unsigned char secret[32]);
unsigned digest_slot(const struct digest *digest);

struct span script_text(void);

/* One script call in the making. It starts zeroed. */
struct batch {
    struct buffer keys; /* as the command's arguments */
    size_t key_count;
    struct buffer input;
    size_t last_start; /* of the last decision in `input` */
};

/* The checks are one decision. Unless it `may_pass`, they are judged but spend nothing. */
void batch_add(struct batch *batch, const char *prefix, const struct check *checks, size_t count,
               bool may_pass);
/* Adds the EVALSHA command to `out`, or EVAL if `with_script`, and empties the batch. */
void batch_write(struct batch *batch, bool with_script, struct buffer *out);
void batch_free(struct batch *batch);

/* The script's answer is its time, and then each decision's answer. Each takes one off the front.
 */
bool answer_cut_time(struct span *answer, int64_t *now_us);
/* Returns NULL after filling in the verdicts, if `checks` is given, and otherwise why this decision
 * failed. */
const char *answer_cut_decision(struct span *answer, struct check *checks,
                                struct sighting *sightings, size_t count);

/* A command is an array of these. */
void command_begin(struct buffer *out, size_t arguments);
void command_add(struct buffer *out, struct span argument);
