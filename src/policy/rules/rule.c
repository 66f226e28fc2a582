#include "policy/rules/rule.h"

#include "base/log.h"
#include "config/money.h"
#include "policy/request/template.h"
#include "policy/rules/amount.h"

const char *const ALGORITHM_NAMES[] = {
    "token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter", NULL,
};

bool read_shadow_mode(struct reader *reader, const struct node *node) {
    return read_choice(reader, node, "mode", WORDS("enforce", "shadow"), 0) == 1;
}

enum on_failure read_on_failure(struct reader *reader, const struct node *node,
                                enum on_failure fallback) {
    return ON_FAILURE_LOCAL + read_choice(reader, node, "on_failure",
                                          WORDS("local", "open", "closed"),
                                          (int)fallback - ON_FAILURE_LOCAL);
}

/* A name has few allowed characters, because it goes unescaped into headers, JSON and metrics. */
static const char *read_name(struct reader *reader, const struct node *rule) {
    const struct node *node = read_required(reader, rule, "name", "a rule");
    const char *name = read_text(reader, node);
    if (name && (strlen(name) > MAX_RULE_NAME ||
                 name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.:/ ")]))
        reader_fail(reader, node,
                    "a rule's name has up to 64 ASCII letters, digits, spaces and - _ . : /");
    return name ? name : "";
}

/* Reports an error for each of `keys` that the rule has. */
static void forbid(struct reader *reader, const struct node *rule, const char *const *keys,
                   const char *reason) {
    for (; *keys; keys++)
        if (node_get(rule, *keys))
            reader_fail(reader, node_get(rule, *keys), "'%s' %s", *keys, reason);
}

static const char *amount_key(const struct rule *rule) {
    if (rule->algorithm == ALGORITHM_QUOTA)
        return "quota";
    return rule->algorithm == ALGORITHM_IN_FLIGHT ? "in_flight" : "limit";
}

static bool read_amount(struct reader *reader, const struct node *node, const struct rule *rule,
                        struct amount *amount) {
    if (rule->algorithm == ALGORITHM_QUOTA)
        return amount_read_quota(reader, node, amount);
    if (rule->algorithm == ALGORITHM_IN_FLIGHT)
        return amount_read_in_flight(reader, node, amount);
    return amount_read_limit(reader, node, amount);
}

static struct allowance complete_allowance(struct reader *reader, const struct node *node,
                                           const struct node *burst, const struct rule *rule,
                                           struct amount amount) {
    struct allowance allowance = {amount.unlimited, amount.count,
                                  amount.is_money
                                      ? read_money(reader, burst, amount.count)
                                      : read_number(reader, burst, 0, LG_MAX_AMOUNT, amount.count)};
    struct rate rate = rule_rate(rule, allowance);
    lg_status status = amount.unlimited ? LG_OK : lg_rate_validate(&rate);
    if (status != LG_OK)
        reader_fail(reader, node, "%s%s", lg_strerror(status),
                    status == LG_ERROR_LOG_COUNT ? "; give the rule 'algorithm: sliding_counter'"
                                                 : "");
    return allowance;
}

enum consistency { EXACT, APPROXIMATE, EVENTUAL };

static enum consistency read_consistency(struct reader *reader, const struct node *rule) {
    return read_choice(reader, node_get(rule, "consistency"), "consistency",
                       WORDS("exact", "approximate", "eventual"), EXACT);
}

static enum algorithm algorithm_for_count(uint64_t count) {
    return count <= LARGEST_DEFAULT_LOG ? ALGORITHM_SLIDING_LOG : ALGORITHM_SLIDING_COUNTER;
}

static void choose_algorithm(struct reader *reader, const struct node *node, struct rule *rule,
                             uint64_t count) {
    const struct node *named = node_get(node, "algorithm");
    /* Nodes cannot merge logs, so an eventual rule has none. */
    bool is_eventual = read_consistency(reader, node) == EVENTUAL;
    enum algorithm usual = is_eventual ? ALGORITHM_SLIDING_COUNTER : algorithm_for_count(count);
    rule->has_algorithm_by_count = !named && !rule->has_burst && !is_eventual;
    rule->algorithm = read_choice(reader, named, "algorithm", ALGORITHM_NAMES,
                                  rule->has_burst ? ALGORITHM_TOKEN_BUCKET : (int)usual);
    if (rule->has_burst && !algorithm_is_bucket(rule->algorithm))
        forbid(reader, node, WORDS("burst"), "is for token_bucket and leaky_bucket, not a window");
    if (named && !rule->has_burst && rule->algorithm == ALGORITHM_LEAKY_BUCKET)
        reader_fail(reader, named, "leaky_bucket needs 'burst', the length of its queue");
}

static const char *per_period(struct arena *arena, const struct rule *rule) {
    if (rule->algorithm == ALGORITHM_IN_FLIGHT)
        return "at a time";
    struct phrase period = period_phrase(rule->period_us);
    const char *words =
        rule->algorithm == ALGORITHM_QUOTA ? CALENDAR_UNIT_NAMES[rule->unit] : period.text;
    return arena_adopt(arena, g_strconcat("per ", words, NULL), g_free);
}

/*
 * Reads `limit`, `quota` or `in_flight`, and the settings that go with it. Returns false if an
 * error leaves the rule's kind or period unknown.
 */
static bool read_rate(struct reader *reader, const struct node *node, struct rule *rule) {
    bool is_quota = node_get(node, "quota");
    bool in_flight = node_get(node, "in_flight");
    bool is_limit = node_get(node, "limit");
    if (is_limit + is_quota + in_flight != 1) {
        reader_fail(reader, node, "a rule needs exactly one of 'limit', 'quota' and 'in_flight'");
        return false;
    }
    if (!is_limit) {
        rule->algorithm = is_quota ? ALGORITHM_QUOTA : ALGORITHM_IN_FLIGHT;
        forbid(reader, node, WORDS("burst", "algorithm"), "goes only with 'limit'");
    }
    if (!is_quota)
        forbid(reader, node, WORDS("timezone"), "goes only with 'quota'");
    if (in_flight)
        forbid(reader, node, WORDS("cost", "cost_header", "cost_field", "count_status"),
               "does not go with 'in_flight', where each request holds one slot");
    else
        forbid(reader, node, WORDS("lease"), "goes only with 'in_flight'");

    const struct node *amount_node = node_get(node, amount_key(rule));
    const struct node *burst = is_limit ? node_get(node, "burst") : NULL;
    struct amount amount;
    if (!read_amount(reader, amount_node, rule, &amount))
        return false;
    rule->has_burst = burst;
    if (amount.is_money)
        memcpy(rule->currency, reader->currency, sizeof rule->currency);
    if (is_limit)
        choose_algorithm(reader, node, rule, amount.count);
    rule->period_us =
        in_flight ? read_duration(reader, node_get(node, "lease"), LG_MINUTE) : amount.period_us;
    rule->unit = amount.unit;
    rule->zone = read_time_zone(reader, node_get(node, "timezone"));
    rule->allowance = complete_allowance(reader, amount_node, burst, rule, amount);
    rule->per_period = per_period(reader->arena, rule);
    return true;
}

static const bool *read_statuses(struct reader *reader, const struct node *node) {
    if (!node)
        return NULL;
    bool *counted = ARENA_NEW(reader->arena, bool, STATUS_LIMIT);
    struct words words = read_words(reader, node);
    if (words.count == 0)
        reader_fail(reader, node, "count_status needs a status, such as 401 or 4xx");
    for (size_t i = 0; i < words.count; i++) {
        struct span text = span_of(words.items[i]);
        bool is_class = span_ends_nocase(text, SPAN("xx"));
        uint64_t first;
        bool valid =
            text.size == 3 && span_to_number(span_first(text, is_class ? 1 : 3), 999, &first);
        first = valid ? first * (is_class ? 100 : 1) : 0;
        if (first >= 100 && first < STATUS_LIMIT)
            memset(counted + first, true, is_class ? 100 : 1);
        else
            reader_fail(reader, node_list_item(node, i),
                        "'%.80s' is not a status from 100 to 599, or a class such as 4xx",
                        text.data);
    }
    return counted;
}

static void read_ban(struct reader *reader, const struct node *node, struct rule *rule) {
    if (!node || node->kind != NODE_LIST) {
        rule->ban_us = read_duration(reader, node, 0);
        return;
    }
    struct ban_steps *steps = ARENA_NEW(reader->arena, struct ban_steps, 1);
    if (node->count == 0 || node->count > MAX_BAN_STEPS)
        reader_fail(reader, node, "a list of bans has from 1 to %d durations", MAX_BAN_STEPS);
    else
        steps->count = node->count;
    for (size_t i = 0; i < steps->count; i++) {
        steps->items[i] = read_duration(reader, node_list_item(node, i), 0);
        if (i > 0 && steps->items[i] > 0 && steps->items[i] < steps->items[i - 1])
            reader_fail(reader, node_list_item(node, i),
                        "each ban must be at least as long as the one before it");
    }
    rule->ban_us = steps->items[0];
    rule->ban_steps = steps->count > 1 ? steps : NULL;
}

static void read_settlement(struct reader *reader, const struct node *node, struct rule *rule) {
    /* An error in the limit, or `unlimited`, leaves open whether it is in money. */
    const char *cost = read_scratch_text(reader, node_get(node, "cost"));
    bool is_open = !rule->per_period || rule->allowance.unlimited;
    rule->cost =
        cost_read(reader, node, *rule->currency || (is_open && g_strcmp0(cost, "price") == 0));
    rule->counted_statuses = read_statuses(reader, node_get(node, "count_status"));
    rule->obeys_retry_after = read_flag(reader, node_get(node, "obey_retry_after"), false);
    read_ban(reader, node_get(node, "ban"), rule);
    if (rule->obeys_retry_after)
        forbid(reader, node, WORDS("ban"), "does not go with 'obey_retry_after'; use two rules");
    if (key_has(&rule->key, SOURCE_GLOBAL))
        forbid(reader, node, WORDS("ban"), "on a global key would shut everyone out");
}

static struct refusal read_refusal(struct reader *reader, const struct node *node) {
    const char *const *words = WORDS("rule", "limit", "retry_after", "reset_at");
    read_map(reader, node, WORDS("status", "message", "headers"));
    return (struct refusal){
        .status = (int)read_number(reader, node_get(node, "status"), 400, STATUS_LIMIT - 1, 0),
        .message = template_read(reader, node_get(node, "message"), words),
        .headers = header_templates_read(
            reader, node_get(node, "headers"), words,
            WORDS("Content-Type", "Date", "Retry-After", "X-Request-Id", "X-Should-Retry"))};
}

/*
 * Returns how widely a counter is shared: 2 if by all clients (`global`), 1 if by all that request
 * the same method, path or host, and 0 if it belongs to one client.
 */
static unsigned char breadth_of(const struct key *key) {
    for (size_t i = 0; i < key->source_count; i++) {
        enum source_kind kind = key->sources[i].kind;
        if (kind != SOURCE_METHOD && kind != SOURCE_PATH && kind != SOURCE_HOST)
            return kind == SOURCE_GLOBAL ? 2 : 0;
    }
    return 1;
}

static void read_sharing(struct reader *reader, const struct node *node, struct rule *rule) {
    const struct node *consistency = node_get(node, "consistency");
    enum consistency choice = read_consistency(reader, node);
    struct sharing *sharing = &rule->sharing;
    *sharing = (struct sharing){
        .on_failure = (unsigned char)read_on_failure(reader, node_get(node, "on_failure"),
                                                     ON_FAILURE_DEFAULT),
        .breadth = breadth_of(&rule->key),
        .is_approximate = choice == APPROXIMATE,
        .is_eventual = choice == EVENTUAL,
        .gives_back = rule->counted_statuses || cost_depends_on_response(&rule->cost) ||
                      rule->algorithm == ALGORITHM_IN_FLIGHT,
    };
    bool is_counter = !sharing->gives_back && (rule->algorithm == ALGORITHM_TOKEN_BUCKET ||
                                               rule->algorithm == ALGORITHM_FIXED_WINDOW ||
                                               rule->algorithm == ALGORITHM_SLIDING_COUNTER);
    bool holds_clients = rule->ban_us || rule->obeys_retry_after;
    if (sharing->is_approximate && (!is_counter || holds_clients))
        reader_fail(
            reader, consistency,
            "'approximate' needs the algorithm token_bucket, fixed_window or sliding_counter, "
            "without ban, count_status, obey_retry_after or a cost that the response decides");
    if (!sharing->is_eventual)
        return;
    if (holds_clients || (!is_counter && rule->algorithm != ALGORITHM_QUOTA))
        reader_fail(
            reader, consistency,
            "'eventual' goes with neither ban nor obey_retry_after. It needs a quota, or else "
            "the algorithm token_bucket, fixed_window or sliding_counter without count_status "
            "or a cost that the response decides");
    if (sharing->on_failure > ON_FAILURE_LOCAL)
        reader_warn(reader, node_get(node, "on_failure"),
                    "'on_failure' has no effect, because an eventual rule never waits for Redis");
    sharing->on_failure = ON_FAILURE_LOCAL;
}

static bool is_captured(struct conditions match, struct span name) {
    for (size_t i = 0; i < match.count; i++)
        for (size_t k = 0; k < match.items[i].path_count; k++)
            if (path_pattern_capture(&match.items[i].paths[k], name) >= 0)
                return true;
    return false;
}

static void check_sources(struct reader *reader, const struct node *node, const struct rule *rule) {
    for (size_t i = 0; i < rule->key.source_count; i++) {
        const struct source *source = &rule->key.sources[i];
        if (source->kind == SOURCE_PARAM && !is_captured(rule->match, source->name))
            reader_fail(reader, node_get(node, "key"), "no path in 'match' captures {%.*s}",
                        SPAN_ARGS(source->name));
    }
}

/*
 * Hashes the rule's name, key sources, algorithm and period into the identity of its counters.
 * Stored fingerprints depend on these exact bytes, so their format must not change.
 */
static struct scope scope_of(const struct rule *rule) {
    struct buffer name = {0};
    buffer_add_text(&name, rule->name);
    for (size_t i = 0; i < rule->key.source_count; i++) {
        const struct source *source = &rule->key.sources[i];
        buffer_add_char(&name, '\0');
        if (source->kind == SOURCE_HEADER)
            buffer_add_lowered(&name, span_of(source->label));
        else
            buffer_add_text(&name, source->label);
    }
    if (*rule->currency) {
        buffer_add_char(&name, '\n');
        buffer_add_text(&name, rule->currency);
    }
    struct span text = buffer_span(&name);
    struct scope scope = lg_scope(text.data, text.size, rule->algorithm,
                                  rule->algorithm == ALGORITHM_IN_FLIGHT ? 0 : rule->period_us);
    buffer_free(&name);
    return scope;
}

void rule_read(struct reader *reader, const struct node *node, struct sources api_key,
               struct rule *rule) {
    *rule = (struct rule){.name = "", .position = node->position};
    size_t errors_before = reader->error_count;
    forbid(reader, node, WORDS("path", "method", "host"), "goes under 'match', indented");
    if (reader->error_count == errors_before)
        read_map(reader, node,
                 WORDS("name", "match", "unless", "key", "if_missing", "fold_case", "limit",
                       "burst", "algorithm", "quota", "timezone", "in_flight", "lease", "cost",
                       "cost_header", "count_status", "ban", "mode", "headers", "on_failure",
                       "consistency", "unit", "refusal", "obey_retry_after", "reserve",
                       "cost_field"));
    /* Stop after a misspelt key. To report the correct key as missing too would only be noise. */
    if (reader->error_count > errors_before) {
        const char *name = read_text(reader, node_get(node, "name"));
        rule->name = name ? name : "";
        return;
    }
    rule->name = read_name(reader, node);
    rule->match = conditions_read_for_rule(reader, node_get(node, "match"), false);
    rule->unless = conditions_read_for_rule(reader, node_get(node, "unless"), true);
    rule->key = key_read(reader, node, api_key);
    rule->only_when_named = key_has(&rule->key, SOURCE_GIVEN);
    rule->counts_customers = key_has(&rule->key, SOURCE_CUSTOMER);
    check_sources(reader, node, rule);
    rule->shadow = read_shadow_mode(reader, node_get(node, "mode"));
    rule->shows_headers = read_flag(reader, node_get(node, "headers"), true);
    if (read_rate(reader, node, rule))
        rule->scope = scope_of(rule);
    read_settlement(reader, node, rule);
    read_sharing(reader, node, rule);
    const char *unit = read_text(reader, node_get(node, "unit"));
    rule->counted_things = unit ? arena_adopt(reader->arena, printable(span_of(unit)), g_free)
                                : cost_unit(&rule->cost);
    if (*rule->currency)
        forbid(reader, node, WORDS("unit"), "does not go with a limit in money");
    rule->reads_prompt = rule->cost.kind != COST_FIXED || conditions_have_model(rule->match) ||
                         conditions_have_model(rule->unless);
    rule->refusal = read_refusal(reader, node_get(node, "refusal"));
    rule->needs_gateway =
        !rule->only_when_named &&
        (key_has(&rule->key, SOURCE_BODY) || conditions_have_field(rule->match, SOURCE_BODY) ||
         conditions_have_field(rule->unless, SOURCE_BODY) || rule->reads_prompt ||
         rule->sharing.gives_back);
}

struct phrase rule_quantity(const struct rule *rule, uint64_t number) {
    return *rule->currency ? money_phrase(number, rule->currency) : number_phrase(number);
}

bool rule_set_count(struct rule *rule, uint64_t count) {
    enum algorithm old = rule->algorithm;
    rule->algorithm = rule->has_algorithm_by_count ? algorithm_for_count(count) : old;
    rule->allowance.count = count;
    rule->allowance.capacity = rule->has_burst ? rule->allowance.capacity : count;
    rule->scope = scope_of(rule);
    struct rate rate = rule_rate(rule, rule->allowance);
    /* A log cannot be approximate, and a plan's count may be too large for one. */
    bool becomes_log = rule->algorithm == ALGORITHM_SLIDING_LOG && old != ALGORITHM_SLIDING_LOG;
    return lg_rate_validate(&rate) == LG_OK &&
           !(becomes_log && (rule->sharing.is_approximate || rule->has_overrides));
}

char *rule_limit_line(const struct rule *rule) {
    struct phrase count = rule_quantity(rule, rule->allowance.count);
    if (rule->allowance.unlimited || rule->algorithm == ALGORITHM_IN_FLIGHT)
        return g_strdup_printf("%s: %s", amount_key(rule),
                               rule->allowance.unlimited ? "unlimited" : count.text);
    const char *period = rule->per_period + strlen("per ");
    return g_strdup_printf("%s: %s%s%s", amount_key(rule), count.text,
                           g_ascii_isdigit(*period) ? " per " : "/", period);
}

void rule_complete_for_door(struct rule *rule, const char *name, const char *family) {
    static struct source given = {SOURCE_GIVEN, SPAN_INIT(""), "given", false};
    rule->name = name;
    rule->key = (struct key){.sources = &given, .source_count = 1};
    rule->only_when_named = true;
    /* No rule's name contains a line feed, so this scope cannot collide with a policy rule's. */
    g_autofree char *scope = g_strconcat("\n", family, NULL);
    rule->scope = lg_scope(scope, strlen(scope), rule->algorithm, rule->period_us);
}

static struct allowance read_allowance(struct reader *reader, const struct node *node,
                                       const struct rule *rule) {
    struct allowance fallback = {.unlimited = true};
    if (!rule->per_period)
        return fallback; /* the rule itself is invalid, which has been reported */
    const struct node *amount_node = node;
    if (node->kind == NODE_MAP) {
        read_map(reader, node,
                 algorithm_is_bucket(rule->algorithm) ? WORDS("limit", "burst")
                                                      : WORDS(amount_key(rule)));
        amount_node = read_required(reader, node, amount_key(rule), "a replacement");
    }
    struct amount amount;
    if (!read_amount(reader, amount_node, rule, &amount) || amount.unlimited)
        return fallback;
    if (rule->period_us == 0)
        reader_fail(reader, node,
                    "rule '%s' has no period to keep; give it a limit of its own, or 'match' the "
                    "plans that it is for",
                    rule->name);
    else if (amount.is_money != rule->cost.is_money)
        reader_fail(reader, amount_node, "rule '%s' counts %s, and so must this", rule->name,
                    amount.is_money ? "no money" : rule->currency);
    else if (rule->algorithm != ALGORITHM_IN_FLIGHT && amount.period_us != rule->period_us)
        reader_fail(reader, amount_node, "this must keep the period of rule '%s', which counts %s",
                    rule->name, rule->per_period);
    else if (rule->has_burst && !node_get(node, "burst"))
        reader_fail(reader, node,
                    "rule '%s' has a burst, so this needs one too: give 'limit' and 'burst'",
                    rule->name);
    else
        return complete_allowance(reader, amount_node, node_get(node, "burst"), rule, amount);
    return fallback;
}

static struct override override_of(const struct rule *rule, struct allowance allowance) {
    struct override override = {rule->name, allowance, rule->period_us, LIMIT_OF_RATE, ""};
    memcpy(override.currency, rule->currency, sizeof override.currency);
    if (rule->algorithm == ALGORITHM_QUOTA)
        override.kind = LIMIT_OF_QUOTA;
    if (rule->algorithm == ALGORITHM_IN_FLIGHT)
        override = (struct override){rule->name, allowance, 0, LIMIT_OF_SLOTS, ""};
    return override;
}

struct override rule_read_override(struct reader *reader, const struct node *node,
                                   const struct rule *rule) {
    return override_of(rule, read_allowance(reader, node, rule));
}

bool rule_accepts_override(const struct rule *rule, const struct override *override) {
    struct allowance allowance = override->allowance;
    struct override own = override_of(rule, allowance);
    struct rate rate = rule_rate(rule, allowance);
    return allowance.unlimited ||
           (own.kind == override->kind && own.period_us == override->period_us &&
            strcmp(own.currency, override->currency) == 0 &&
            (algorithm_is_bucket(rule->algorithm) || allowance.count == allowance.capacity) &&
            lg_rate_validate(&rate) == LG_OK);
}

struct allowance rule_allowance_for(const struct rule *rule, const struct caller *caller) {
    const struct override *found =
        caller->listed ? override_for(caller->listed->limits, rule->name) : NULL;
    if (found && rule_accepts_override(rule, found))
        return found->allowance;
    found = caller->plan ? override_for(caller->plan->limits, rule->name) : NULL;
    return found ? found->allowance : rule->allowance;
}

struct calendar rule_calendar_for(const struct rule *rule, const struct customer *customer) {
    return (struct calendar){customer && customer->zone ? customer->zone : rule->zone, rule->unit,
                             customer && rule->unit == CALENDAR_MONTH ? customer->billing_day : 0};
}
