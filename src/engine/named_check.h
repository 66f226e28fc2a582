/* A check for which the caller names the rule and the client, as in /v1/check and LG.CHECK. */
#pragma once

#include "engine/admission.h"

/* As a `cost`, this means that the caller gave none, so the rule's `cost` applies. */
#define RULES_OWN_COST UINT64_MAX

struct named_check {
    enum operation operation;
    const struct rule *rule;
    const struct span *key; /* one text for each source of the rule's key */
    size_t key_size;        /* the number of texts in `key` */
    const char *plan;       /* may be NULL */
    uint64_t cost;          /* or RULES_OWN_COST */
    uint64_t lease;         /* the slot to renew or release */
    int64_t charged_at_us;  /* for a refund, the time of the charge, or LG_ANY_TIME */
};

static inline bool operation_needs_lease(enum operation operation) {
    return operation == OPERATION_RELEASE || operation == OPERATION_RENEW;
}

/*
 * Adds the check to a call. If the rule is unlimited for this client, `call.count` stays as it is.
 */
struct request_error admission_add_named(struct admission *admission,
                                         const struct named_check *named);

/* Converts a wait for a response: it is rounded up, and LG_NEVER becomes -1. */
static inline int64_t whole_milliseconds(int64_t time_us) {
    return time_us == LG_NEVER ? -1 : (time_us + LG_MILLISECOND - 1) / LG_MILLISECOND;
}
