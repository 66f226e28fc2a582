/* Plans, customers and their API keys. */
#pragma once

#include "policy/rule.h"

struct replacement {
    const struct rule *rule;
    struct allowance allowance;
};

struct replacements {
    struct replacement *items;
    size_t count;
};

struct plan {
    const char *name;
    struct replacements limits;
};

struct customer {
    const char *name;
    const struct plan *plan;
    GTimeZone *zone;
    struct replacements limits;
};

struct customers {
    struct plan *plans;
    size_t plan_count;
    const struct plan *default_plan;
    GHashTable *plans_by_name;
    GHashTable *by_name;
    GHashTable *by_key_digest; /* no key is kept whole */
    bool has_zones;
};

/* Who is asking. An anonymous request has empty names and NULLs. */
struct caller {
    struct span name;
    struct span plan_name;
    const struct customer *listed;
    const struct plan *plan;
};

/* Reads `plans`, `default_plan` and `customers`. */
void customers_read(struct reader *reader, const struct node *root, GHashTable *rules_by_name,
                    struct customers *customers);

bool customers_have_keys(const struct customers *customers);
const struct customer *customers_find_by_key(const struct customers *customers, struct span key);
const struct customer *customers_find_by_name(const struct customers *customers, const char *name);

/* `listed` and `claimed_plan` may be NULL. */
struct caller customers_caller(const struct customers *customers, const struct customer *listed,
                               struct span name, const char *claimed_plan);

/* NULL if there is none. */
const struct allowance *replacement_for(struct replacements limits, const struct rule *rule);

/* The customer's own numbers, else their plan's, else the rule's. */
struct allowance caller_allowance(const struct caller *caller, const struct rule *rule);
