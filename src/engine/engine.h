/* From a request to its checks, to the store, and back to settle them. One serves a thread. */
#pragma once

#include "core/store.h"
#include "policy/facts.h"
#include "policy/policy.h"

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

struct engine *engine_new(struct store *store);
void engine_free(struct engine *engine);

/*
 * Finds the rules that apply and the clients that they count. It may ask for the request's body,
 * with STATUS_NEEDS_BODY. Afterwards `engine->facts` describes the request, until the next one.
 */
struct rejection engine_match(struct engine *engine, const struct policy *policy,
                              const struct request *request, struct decision *decision);

/* Returns true if the checks are answered. Otherwise `decision->call.done` is called later. */
bool engine_decide(struct engine *engine, struct decision *decision);

/* Sets a quota's window to the one that holds the wall time. */
void engine_set_window(struct engine *engine, struct check *check, const struct reason *reason,
                       int64_t wall_us);

bool decision_allows(const struct decision *decision);
void decision_free(struct decision *decision);
