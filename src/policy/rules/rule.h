/* One rule of the policy. */
#pragma once

#include "config/units.h"
#include "core/check.h"
#include "policy/customers/directory.h"
#include "policy/rules/calendar.h"
#include "policy/rules/cost.h"
#include "policy/rules/key.h"
#include "policy/rules/match.h"

#define MAX_RULES 1000
#define MAX_RULE_NAME 64
/* One more than the highest HTTP status. */
#define STATUS_LIMIT 600

#define MAX_BAN_STEPS 8

/* A `ban` that grows each time. */
struct ban_steps {
    size_t count;
    int64_t items[MAX_BAN_STEPS];
};

/* How long after the end of a ban the next one starts at the first step again. */
static inline int64_t ban_steps_memory(const struct ban_steps *steps) {
    return 2 * steps->items[steps->count - 1];
}

/* A rule's own refusal. The texts are templates. */
struct refusal {
    int status;          /* 0 for the usual one */
    struct span message; /* empty for the usual one */
    struct headers headers;
};

struct rule {
    struct conditions match;
    bool only_when_named; /* it applies only to calls that name it, as with `key: given` */
    bool needs_gateway;   /* it needs the body or the response, which forward auth never sees */
    bool shadow;
    bool shows_headers;
    bool reads_prompt; /* for its cost, or for a `model` condition */
    bool has_burst;
    bool has_algorithm_by_count; /* it names none, so its count has chosen one */
    bool obeys_retry_after;
    bool has_overrides;    /* some plan or customer in the policy overrides its limit */
    bool counts_customers; /* its key includes `customer` */

    const char *name;
    struct position position;
    struct conditions unless;
    struct key key;
    struct scope scope;
    struct sharing sharing;
    struct rule_stats *stats; /* the monitor sets this before any other thread sees the policy */

    enum algorithm algorithm;
    struct allowance allowance;
    int64_t period_us;      /* for an in_flight rule, the length of a lease */
    const char *per_period; /* for messages, such as "per minute" or "at a time" */
    enum calendar_unit unit;
    GTimeZone *zone;

    struct cost cost;
    char currency[4];                  /* empty unless it counts money, in millionths */
    const bool *counted_statuses;      /* `count_status` as flags indexed by status, or NULL */
    int64_t ban_us;                    /* the first step, if it grows */
    const struct ban_steps *ban_steps; /* NULL unless it grows */

    const char *counted_things; /* the rule's `unit`, such as "searches"; may be NULL */
    struct refusal refusal;
};

/* The five algorithms that a policy may name, in the order of enum algorithm. */
extern const char *const ALGORITHM_NAMES[];

void rule_read(struct reader *reader, const struct node *node, struct sources api_key,
               struct rule *rule);

/* Has the effect of writing this count in its limit. Returns false if the rule may then be invalid.
 */
bool rule_set_count(struct rule *rule, uint64_t count);

/* The line of a policy that gives a rule its limit, such as "limit: 5/minute". The caller frees it.
 */
char *rule_limit_line(const struct rule *rule);

/* Reads a plan's or customer's override of the rule's limit. */
struct override rule_read_override(struct reader *reader, const struct node *node,
                                   const struct rule *rule);

/* Whether an override that was made under another policy still suits the rule. */
bool rule_accepts_override(const struct rule *rule, const struct override *override);

/* The customer's own override of the rule, or else their plan's, or else the rule's own limit. */
struct allowance rule_allowance_for(const struct rule *rule, const struct caller *caller);

/* The calendar of a quota for this customer, who may be NULL. */
struct calendar rule_calendar_for(const struct rule *rule, const struct customer *customer);

/* Whether a customer has exactly one counter under this quota, which a grant can then raise. */
static inline bool rule_takes_grants(const struct rule *rule) {
    return rule->algorithm == ALGORITHM_QUOTA && rule->key.source_count == 1 &&
           rule->key.sources->kind == SOURCE_CUSTOMER;
}

/*
 * Completes a rule that a door defines outside `rules`, for CL.THROTTLE or an Envoy limit. Its
 * algorithm and period must be set already. Rules with the same `family`, algorithm and period
 * share their counters, but never with a rule from `rules`.
 */
void rule_complete_for_door(struct rule *rule, const char *name, const char *family);

/* A number in the rule's unit, for people: "1,000" or "2.50 USD". */
struct phrase rule_quantity(const struct rule *rule, uint64_t number);

/* Whether a request is what it counts, so that no other unit needs to be named. */
static inline bool rule_counts_requests(const struct rule *rule) {
    return rule->cost.fixed == 1 && !cost_depends_on_response(&rule->cost);
}

bool read_shadow_mode(struct reader *reader, const struct node *node);
enum on_failure read_on_failure(struct reader *reader, const struct node *node,
                                enum on_failure fallback);

static inline struct rate rule_rate(const struct rule *rule, struct allowance allowance) {
    return (struct rate){.algorithm = rule->algorithm,
                         .count = allowance.count,
                         .capacity = allowance.capacity,
                         .period_us = rule->period_us};
}
