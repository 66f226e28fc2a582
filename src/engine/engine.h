/* From a request to its checks, to the store, and back to settle them. One serves a thread. */
#pragma once

#include "core/store.h"
#include "policy/facts.h"
#include "policy/policy.h"

#define MAX_CHECKS_IN_A_CALL 64

/* Why a check is there. It points into the policy, which the request keeps alive. */
struct reason {
    const struct rule *rule;
    GTimeZone *zone;
    size_t client_offset;
    bool awaits_cost; /* the response may still name it */
};

/* It starts zeroed, and keeps its memory from one request to the next. */
struct decision {
    struct store_call call;
    void (*done)(struct decision *decision);
    struct reason *reasons; /* one for each check */
    size_t room;
    struct buffer clients;
    bool exempt;
};

struct engine {
    struct store *store;
    struct facts facts;
    struct calendar_cache calendars;
    uint64_t last_lease;
};

/* Without a store, it can only match. */
struct engine *engine_new(struct store *store);
void engine_free(struct engine *engine);

/*
 * Finds the rules that apply and the clients that they count. It may ask for the request's body,
 * with STATUS_NEEDS_BODY. Afterwards `engine->facts` describes the request, until the next one.
 */
struct rejection engine_match(struct engine *engine, const struct policy *policy,
                              const struct request *request, struct decision *decision);

/* The other way to make a decision: begin it, and add each check. This also lets go of long keys.
 */
void decision_begin(struct decision *decision);

/*
 * Adds a take of the rule's cost, which the caller may then change. The client is what
 * `decision->clients` holds from `client_offset` on.
 */
struct check *engine_add_check(struct engine *engine, const struct policy *policy,
                               struct decision *decision, const struct rule *rule,
                               struct allowance allowance, GTimeZone *zone, size_t client_offset);

/* Returns true if the checks are answered. Otherwise `done` is called later. */
bool engine_decide(struct engine *engine, struct decision *decision,
                   void (*done)(struct decision *));

/* Sets a quota's window to the one that holds the store's present. */
void engine_set_window(struct engine *engine, struct check *check, const struct reason *reason);

enum outcome { OUTCOME_ALLOWED, OUTCOME_REFUSED, OUTCOME_STORE_DOWN };

enum outcome decision_outcome(const struct decision *decision);
struct span decision_client(const struct decision *decision, size_t index);

static inline const struct rule *decision_rule(const struct decision *decision,
                                               const struct check *check) {
    return decision->reasons[check - decision->call.checks].rule;
}

extern const struct rejection STORE_DOWN;

void decision_free(struct decision *decision);
