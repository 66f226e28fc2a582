/* A loaded policy. It does not change once it is in use, so threads share it without locks. */
#pragma once

#include <stdatomic.h>

#include "policy/rules/envoy.h"
#include "policy/rules/path_index.h"
#include "policy/rules/prices.h"
#include "policy/settings/settings.h"

enum header_style {
    HEADERS_X_RATELIMIT = 1 << 0,
    HEADERS_IETF_10 = 1 << 1,
    HEADERS_IETF_06 = 1 << 2,
};

struct policy {
    struct arena *arena;
    atomic_uint references;
    struct settings settings;
    struct identity_settings identity;
    unsigned header_styles;
    struct words cors_origins; /* wildcard patterns, in lower case */
    struct conditions deny, exempt;
    struct position deny_position, exempt_position;
    struct prices prices;
    char currency[4]; /* empty if no amount names one */

    struct rule *rules;
    size_t rule_count;
    GHashTable *rules_by_name;
    const struct path_index *rules_by_path;
    struct rule throttle;             /* for CL.THROTTLE, where each call gives its own limit */
    const struct envoy_config *envoy; /* NULL without a `grpc` section */
    GPtrArray *all_rules;             /* `rules`, `throttle` and the Envoy limits */
    GPtrArray *warnings;              /* from reading it; see policy_lint() for all of them */
    GHashTable *parts;                /* a digest of each part; see reader_note_part() */
    char digest[13];                  /* in hex; equal on nodes that limit alike */

    /* For the decision log and client labels; see secrets_prepare(). */
    const struct source *used_sources;
    size_t used_source_count;
    GPtrArray *secret_params;

    GBytes *judged_header_names; /* that can bear on a decision, with commas between */
    bool all_in_shadow;
    bool reads_method; /* some rule or exemption depends on a request's method */
    bool enforces;     /* at least one of `rules` is not in shadow mode */
};

/*
 * If the policy is invalid, these add messages to `errors` and return NULL. `inputs` may be NULL.
 * It collects each file that the policy depends on, even if loading fails.
 */
struct policy *policy_load(const char *path, GPtrArray *errors, struct inputs *inputs);
struct policy *policy_from_text(const char *name, struct span text, GPtrArray *errors);
/*
 * To build a policy in code, make a reader with policy_reader(), build a tree of nodes with it, and
 * pass both to policy_from_tree().
 */
struct reader policy_reader(GPtrArray *errors, struct inputs *inputs);
struct policy *policy_from_tree(struct reader *reader, const struct node *root);

/*
 * For a replay: a policy that differs only in the count of the rule with this index, or NULL if
 * that may be invalid. It shares the rest with `policy`, to which it holds a reference.
 */
struct policy *policy_with_count(struct policy *policy, size_t rule, uint64_t count);

/* Returns the rule with this name, or NULL. */
const struct rule *policy_rule(const struct policy *policy, struct span name);

struct policy *policy_ref(struct policy *policy);
/* Drops a reference, and frees the policy if that was the last. `policy` may be NULL. */
void policy_unref(struct policy *policy);
