#include "engine/matching.h"

#include "engine/metering.h"
#include "engine/recording.h"

/* The most keys that one rule works out for one request, which bounds the cost of ambiguity. */
#define MAX_KEYS_FOR_A_RULE 32

/* A customer's own calendar applies to their quotas, unless everyone shares the counter. */
static const struct caller *caller_for(const struct rule *rule, struct identity *identity) {
    bool needs_calendar = rule->algorithm == ALGORITHM_QUOTA &&
                          directory_has_calendars(&identity->settings->customers) &&
                          !key_has(&rule->key, SOURCE_GLOBAL);
    return rule->counts_customers || needs_calendar ? identity_caller(identity) : NULL;
}

static struct allowance allowance_for(const struct rule *rule, struct identity *identity) {
    return rule->has_overrides || directory_has_recorded_limits(&identity->settings->customers)
               ? rule_allowance_for(rule, identity_caller(identity))
               : rule->allowance;
}

static bool has_check_for(const struct admission *admission, size_t first, struct span client) {
    for (size_t i = first; i < admission->call.count; i++)
        if (span_equal(admission_client(admission, i), client))
            return true;
    return false;
}

/* One rule's progress through the views of a request. */
struct rule_search {
    const struct rule *rule;
    struct allowance allowance;
    size_t first_check;
    size_t key_count;
};

static enum key_result add_checks_for_view(struct admission *admission, struct rule_search *search,
                                           struct matched_view *matched) {
    const struct rule *rule = search->rule;
    struct facts *facts = &admission->facts;
    struct buffer *clients = &admission->clients;
    enum key_result result;
    matched->combination = 0;
    do {
        if (search->key_count++ == MAX_KEYS_FOR_A_RULE) {
            admission->error = CONFLICTING_VALUES;
            return KEY_INVALID;
        }
        size_t offset = buffer_size(clients);
        result = key_identify(&rule->key, facts, matched, clients, &admission->error);
        if (result == KEY_FOUND && !has_check_for(admission, search->first_check,
                                                  span_after(buffer_span(clients), offset)))
            admission_add_check(admission, rule, search->allowance,
                                caller_for(rule, &facts->identity), offset);
        else
            buffer_truncate(clients, offset);
    } while (result == KEY_FOUND && ++matched->combination < matched->combination_count);
    return result;
}

/*
 * The application will take one view of the request, but nobody knows which. So where the views
 * give different clients, the rule gets a check for each of them.
 */
static enum key_result match_rule(struct admission *admission, struct rule_search *search) {
    const struct rule *rule = search->rule;
    struct facts *facts = &admission->facts;
    struct identity *identity = &facts->identity;
    identity->credentials_used = facts->needs_body = false;
    for (size_t i = 0, count = facts_view_count(facts); i < count; i++) {
        struct matched_view matched;
        matched.view = facts_view(facts, i);
        if (!conditions_match(rule->match, facts, &matched.view, &matched.captures))
            continue;
        if (search->key_count == 0) {
            search->allowance = allowance_for(rule, identity);
            if ((search->allowance.unlimited && !rule_is_recorded(admission, rule)) ||
                conditions_exempt(rule->unless, facts))
                break;
        }
        if (facts->needs_body)
            break;
        if (search->allowance.unlimited) {
            admission_add_check(admission, rule, search->allowance, identity_caller(identity),
                                buffer_size(&admission->clients));
            break;
        }
        enum key_result result = add_checks_for_view(admission, search, &matched);
        if (result == KEY_NEEDS_BODY || result == KEY_INVALID)
            return result;
        if (i + 1 < count && !key_depends_on_view(&rule->key))
            break;
    }
    if (!identity->credentials_used || !identity->credentials_conflict)
        return facts->needs_body ? KEY_NEEDS_BODY : KEY_FOUND;
    admission->error = CONFLICTING_VALUES;
    return KEY_INVALID;
}

/* An unlimited customer is never refused, so a call that cannot be measured is recorded as free. */
static enum key_result reserve_if_possible(struct admission *admission, const struct rule *rule,
                                           size_t index) {
    enum key_result result = metering_reserve(admission, rule, index);
    if (result != KEY_INVALID)
        return result;
    admission->error = (struct request_error){0};
    admission->call.checks[index].cost = 0;
    admission->receipts[index].awaits_cost = false;
    return KEY_FOUND;
}

static enum key_result try_rule(struct admission *admission, const struct rule *rule) {
    if (rule->only_when_named || (rule->needs_gateway && admission->is_described))
        return KEY_FOUND;
    size_t count = admission->call.count;
    struct rule_search search = {.rule = rule, .first_check = count};
    enum key_result result = match_rule(admission, &search);
    if (rule->cost.kind != COST_FIXED && result == KEY_FOUND && admission->call.count > count)
        result = (search.allowance.unlimited ? reserve_if_possible : metering_reserve)(admission,
                                                                                       rule, count);
    /* Its cost is not known yet, so the rule has no part in the check before the body. */
    if (rule->cost.kind != COST_FIXED && result == KEY_NEEDS_BODY)
        admission_drop_checks(admission, count);
    if (search.allowance.unlimited && result == KEY_FOUND && admission->call.count > count)
        admission_set_aside_check(admission);
    admission->needs_prompt |= result == KEY_NEEDS_BODY && rule->reads_prompt;
    bool is_enforced = !rule->shadow && !admission->is_paused;
    admission->must_have_body |=
        result == KEY_NEEDS_BODY && is_enforced && !search.allowance.unlimited;
    admission->records_body |= result == KEY_NEEDS_BODY && rule_is_recorded(admission, rule);
    if (result != KEY_INVALID || is_enforced)
        return result;
    /* A rule in shadow mode never changes a response, so it skips what it cannot judge. */
    admission_drop_checks(admission, count);
    admission->error = (struct request_error){0};
    return KEY_FOUND;
}

enum key_result match_rules(struct admission *admission) {
    const struct policy *policy = admission->policy;
    struct rule_set candidates =
        path_index_search(policy->rules_by_path, &admission->facts.readings);
    bool needs_body = false;
    for (size_t word = 0; word * 64 < policy->rule_count; word++) {
        for (uint64_t bits = candidates.words[word]; bits; bits &= bits - 1) {
            const struct rule *rule = &policy->rules[word * 64 + __builtin_ctzll(bits)];
            enum key_result result = try_rule(admission, rule);
            if (result == KEY_INVALID) {
                admission->rejecting_rule = rule;
                return result;
            }
            needs_body |= result == KEY_NEEDS_BODY;
        }
    }
    return needs_body ? KEY_NEEDS_BODY : KEY_FOUND;
}

/* Whether the caller has one counter under the key, whatever they ask for. */
static bool key_is_of_caller(const struct key *key) {
    for (size_t i = 0; i < key->source_count; i++) {
        enum source_kind kind = key->sources[i].kind;
        if (kind == SOURCE_PARAM || kind == SOURCE_BODY || kind == SOURCE_METHOD ||
            kind == SOURCE_PATH || kind == SOURCE_GLOBAL || kind == SOURCE_GIVEN)
            return false;
    }
    return true;
}

static void add_peek(struct admission *admission, const struct rule *rule) {
    struct facts *facts = &admission->facts;
    size_t offset = buffer_size(&admission->clients);
    struct matched_view matched = {.view = facts_view(facts, 0)};
    if (key_identify(&rule->key, facts, &matched, &admission->clients,
                     &(struct request_error){0}) != KEY_FOUND)
        return;
    struct allowance allowance = allowance_for(rule, &facts->identity);
    struct check *check =
        admission_add_check(admission, rule, allowance, caller_for(rule, &facts->identity), offset);
    check->operation = OPERATION_PEEK;
    check->shadow = true;
    check->ban_us = 0;
    if (allowance.unlimited)
        admission_set_aside_check(admission);
}

enum key_result match_limits_of_caller(struct admission *admission) {
    const struct policy *policy = admission->policy;
    struct facts *facts = &admission->facts;
    identity_caller(&facts->identity);
    if (facts->identity.credentials_conflict) {
        admission->error = CONFLICTING_VALUES;
        return KEY_INVALID;
    }
    if (conditions_always_exempt_caller(policy->exempt, facts))
        return KEY_FOUND;
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++)
        if (!rule->shadow && rule->shows_headers && key_is_of_caller(&rule->key) &&
            conditions_may_match_caller(rule->match, facts) &&
            !conditions_always_exempt_caller(rule->unless, facts))
            add_peek(admission, rule);
    return KEY_FOUND;
}
