#include "policy/policy.h"

#include "config/tree.h"
#include "policy/secrets.h"

#define ALWAYS_JUDGED_HEADERS                                                                      \
    "Authorization,Cookie,X-Api-Key,Content-Type,Content-Encoding,Origin,X-HTTP-Method-Override,"  \
    "X-HTTP-Method,X-Method-Override"

static unsigned read_header_styles(struct reader *reader, const struct node *node) {
    if (!node)
        return HEADERS_X_RATELIMIT;
    if (node_is_empty(node))
        reader_fail(reader, node, "'headers' is empty; write [] for no rate limit headers");
    unsigned styles = 0;
    for (size_t i = 0; i < node_list_size(node); i++)
        styles |= 1U << read_choice(reader, node_list_item(node, i), "header style",
                                    WORDS("x-ratelimit", "ietf-10", "ietf-06"), 0);
    if (styles & HEADERS_IETF_10 && styles & HEADERS_IETF_06)
        reader_fail(reader, node, "ietf-10 and ietf-06 both send RateLimit-Policy; choose one");
    return styles;
}

static struct words read_origins(struct reader *reader, const struct node *node) {
    struct words origins = read_words(reader, node);
    for (size_t i = 0; i < origins.count; i++) {
        struct span text = span_of(origins.items[i]);
        text.size -= span_ends_nocase(text, SPAN("/"));
        char *origin = g_ascii_strdown(text.data, (gssize)text.size);
        origins.items[i] = arena_adopt(reader->arena, origin, g_free);
        const char *host = strstr(origin, "://");
        if (strcmp(origin, "*") != 0 && (!host || strpbrk(host + 3, "/, ")))
            reader_fail(reader, node_list_item(node, i),
                        "'%.80s' is not an origin, such as https://app.example", origin);
    }
    return origins;
}

static void read_rules(struct reader *reader, const struct node *node, struct policy *policy) {
    policy->rules_by_name = arena_new_table(reader->arena, g_str_hash, g_str_equal);
    size_t size = node_list_size(node);
    if (size > MAX_RULES) {
        reader_fail(reader, node_list_item(node, MAX_RULES), "a policy may have up to 1,000 rules");
        return;
    }
    if (size > 0 && node->kind != NODE_LIST) {
        reader_fail(reader, node, "'rules' is a list; begin each rule with '- name: ...'");
        return;
    }
    policy->rules = ARENA_NEW(reader->arena, struct rule, size);
    policy->rule_count = size;
    for (size_t i = 0; i < size; i++) {
        struct rule *rule = &policy->rules[i];
        const struct node *item = node_list_item(node, i);
        rule_read(reader, item, policy->identity.api_key, rule);
        reader_note_part(reader, "rule", rule->name, node_digest(item));
        rule->shadow |= policy->all_in_shadow;
        policy->enforces |= !rule->shadow;
        policy->reads_method |= conditions_read_method(rule->match) ||
                                conditions_read_method(rule->unless) ||
                                key_has(&rule->key, SOURCE_METHOD) || rule->reads_prompt;
        if (rule->cost.kind == COST_PRICE && policy->prices.count == 0)
            reader_fail(reader, node_get(item, "cost"), "'cost: price' needs the 'prices' section");
        const struct rule *earlier = g_hash_table_lookup(policy->rules_by_name, rule->name);
        if (earlier && *rule->name)
            reader_fail(reader, node_get(item, "name"),
                        "repeated rule name '%s'; it is also on line %u", rule->name,
                        earlier->position.line);
        g_hash_table_insert(policy->rules_by_name, (char *)rule->name, rule);
        if (key_has(&rule->key, SOURCE_JWT) && !policy->identity.jwt)
            reader_fail(reader, node_get(item, "key"), "a jwt: key needs the 'jwt' section");
    }
}

static bool read_override(struct reader *reader, const struct node *name,
                          const struct node *numbers, void *rules_by_name,
                          struct override *override) {
    struct rule *rule = find_by_name(reader, name, "rule", name->text, rules_by_name);
    if (!rule)
        return false;
    rule->has_overrides = true;
    *override = rule_read_override(reader, numbers, rule);
    return true;
}

static void list_all_rules(struct policy *policy) {
    policy->all_rules = arena_new_array(policy->arena);
    for (size_t i = 0; i < policy->rule_count; i++)
        g_ptr_array_add(policy->all_rules, &policy->rules[i]);
    g_ptr_array_add(policy->all_rules, &policy->throttle);
    if (policy->envoy)
        g_ptr_array_extend(policy->all_rules, policy->envoy->limits, NULL, NULL);
}

static void read_proxies(struct reader *reader, const struct node *root,
                         struct identity_settings *identity) {
    const struct node *proxies = node_get(root, "trusted_proxies");
    const struct node *header = node_get(root, "client_ip_header");
    identity->trusted_proxies = ranges_read(reader, proxies);
    identity->trusted_proxies_position = (proxies ?: header ?: root)->position;
    const char *name = read_text(reader, header);
    identity->client_ip_header = name ? span_of(name) : FORWARDED_FOR;
    reader_note_header(reader, identity->client_ip_header);
    if (header && !is_header_name(identity->client_ip_header))
        reader_fail(reader, header, "client_ip_header is one header's name, such as X-Real-IP");
}

static void read_network_prefixes(struct reader *reader, const struct node *node,
                                  struct identity_settings *identity) {
    read_map(reader, node, WORDS("ipv4", "ipv6"));
    identity->network_prefix_v4 = (unsigned)read_number(reader, node_get(node, "ipv4"), 1, 32, 24);
    identity->network_prefix_v6 = (unsigned)read_number(reader, node_get(node, "ipv6"), 1, 128, 48);
}

static void read_routes(struct reader *reader, const struct node *root, struct policy *policy) {
    struct gateway_settings *gateway = policy->settings.gateway;
    gateway_read_queues(reader, node_get(root, "gateway"), &policy->identity, gateway);
    for (size_t i = 0; gateway && i < gateway->route_count; i++)
        policy->reads_method |=
            conditions_read_method(gateway->routes[i].queue.first) ||
            conditions_read_method(gateway->routes[i].queue.last) ||
            (gateway->has_guarded_route && conditions_read_method(gateway->routes[i].match));
}

/*
 * It leaves out what may differ between the nodes of a fleet, such as addresses and the paths of
 * certificates. The content of the files that the policy names is included.
 */
static void compute_digest(const struct node *root, struct policy *policy) {
    const char *const *own_sections =
        WORDS("store", "threads", "decision_log", "admin", "api", "resp");
    const char *const *own_settings = WORDS("listen", "tls", "token", "redirect_http");
    uint64_t sum = 0;
    for (size_t i = 0; root->kind == NODE_MAP && i < root->count; i++) {
        const struct node *section = node_value(root, i);
        uint64_t name = node_digest(node_key(root, i)) | 1;
        if (g_strv_contains(own_sections, node_key(root, i)->text))
            continue;
        sum += section->kind == NODE_MAP ? name : name * node_digest(section);
        for (size_t j = 0; section->kind == NODE_MAP && j < section->count; j++)
            if (!g_strv_contains(own_settings, node_key(section, j)->text))
                sum += name * (node_digest(node_key(section, j)) | 1) *
                       node_digest(node_value(section, j));
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, policy->parts);
    for (void *part, *digest; g_hash_table_iter_next(&each, &part, &digest);)
        sum += g_str_has_prefix(part, "file ") ? GPOINTER_TO_SIZE(digest) : 0;
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, sum);
    g_autofree char *hex = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    g_strlcpy(policy->digest, hex, sizeof policy->digest);
}

static struct policy *read_policy(struct reader *reader, const struct node *root) {
    struct policy *policy = ARENA_NEW(reader->arena, struct policy, 1);
    policy->arena = reader->arena;
    policy->references = 1;
    policy->warnings = reader->warnings;
    policy->parts = reader->parts = arena_new_table(reader->arena, g_str_hash, g_str_equal);
    reader->header_names = g_string_new(ALWAYS_JUDGED_HEADERS);
    /* An empty file is more likely to be half written than meant to remove every limit. */
    if (node_is_empty(root))
        reader_fail(reader, root, "the policy is empty");
    read_map(reader, root,
             WORDS("gateway", "rules", "exempt", "mode", "threads", "store", "timeouts",
                   "max_connections", "max_waiting", "max_buffered", "trusted_proxies",
                   "ipv6_prefix", "headers", "cors", "api_key", "jwt", "default_plan", "plans",
                   "customers", "api", "resp", "grpc", "admin", "decision_log", "network_prefix",
                   "client_ip_header", "deny", "prices", "max_body"));
    settings_read(reader, root, &policy->settings);
    read_proxies(reader, root, &policy->identity);
    policy->identity.ipv6_prefix =
        (unsigned)read_number(reader, node_get(root, "ipv6_prefix"), 1, 128, 64);
    read_network_prefixes(reader, node_get(root, "network_prefix"), &policy->identity);
    policy->header_styles = read_header_styles(reader, node_get(root, "headers"));
    policy->cors_origins = read_origins(reader, node_get(root, "cors"));
    policy->exempt = conditions_read(reader, node_get(root, "exempt"), true);
    policy->exempt_position = (node_get(root, "exempt") ?: root)->position;
    policy->deny = conditions_read(reader, node_get(root, "deny"), true);
    policy->deny_position = (node_get(root, "deny") ?: root)->position;
    policy->reads_method =
        conditions_read_method(policy->exempt) || conditions_read_method(policy->deny);
    policy->identity.api_key = api_key_sources_read(reader, node_get(root, "api_key"));
    policy->identity.jwt = jwt_read(reader, node_get(root, "jwt"));
    policy->all_in_shadow = read_shadow_mode(reader, node_get(root, "mode"));
    policy->prices = prices_read(reader, node_get(root, "prices"));
    read_rules(reader, node_get(root, "rules"), policy);
    memcpy(policy->currency, reader->currency, sizeof policy->currency);
    directory_read(reader, root, read_override, policy->rules_by_name, &policy->identity.customers);
    policy->identity.customers.has_records = records_are_on(&policy->settings.store.records);
    read_routes(reader, root, policy);
    /*
     * The CL.THROTTLE rule has no period, because a period is part of a counter's identity. A key
     * therefore keeps its usage when a call gives different numbers.
     */
    policy->throttle =
        (struct rule){.algorithm = ALGORITHM_TOKEN_BUCKET, .shadow = policy->all_in_shadow};
    rule_complete_for_door(&policy->throttle, "CL.THROTTLE", "throttle");
    policy->envoy = envoy_config_read(reader, root, policy->all_in_shadow);
    list_all_rules(policy);
    policy->judged_header_names =
        arena_adopt(reader->arena, g_string_free_to_bytes(g_steal_pointer(&reader->header_names)),
                    (GDestroyNotify)g_bytes_unref);
    if (reader->error_count == 0) {
        policy->rules_by_path = path_index_new(reader->arena, policy->rules, policy->rule_count);
        secrets_prepare(policy);
    }
    for (size_t i = 0; root->kind == NODE_MAP && i < root->count; i++)
        if (strcmp(node_key(root, i)->text, "rules") != 0)
            reader_note_part(reader, "section", node_key(root, i)->text,
                             node_digest(node_value(root, i)));
    compute_digest(root, policy);
    return policy;
}

struct reader policy_reader(GPtrArray *errors, struct inputs *inputs) {
    struct arena *arena = arena_new();
    return (struct reader){.arena = arena,
                           .scratch = arena_new(),
                           .errors = errors,
                           .warnings = arena_new_array(arena),
                           .inputs = inputs};
}

struct policy *policy_from_tree(struct reader *reader, const struct node *root) {
    struct policy *policy = root ? read_policy(reader, root) : NULL;
    arena_free(reader->scratch);
    if (reader->error_count == 0)
        return policy;
    arena_free(reader->arena);
    return NULL;
}

struct policy *policy_load(const char *path, GPtrArray *errors, struct inputs *inputs) {
    struct reader reader = policy_reader(errors, inputs);
    if (inputs)
        inputs_add(inputs, path);
    return policy_from_tree(&reader, tree_load(&reader, path, (struct position){.file = path}));
}

struct policy *policy_from_text(const char *name, struct span text, GPtrArray *errors) {
    struct reader reader = policy_reader(errors, NULL);
    return policy_from_tree(&reader, tree_parse(&reader, name, text));
}

const struct rule *policy_rule(const struct policy *policy, struct span name) {
    char text[MAX_RULE_NAME + 1];
    if (name.size > MAX_RULE_NAME || span_has(name, '\0'))
        return NULL;
    memcpy(text, name.data, name.size);
    text[name.size] = '\0';
    return g_hash_table_lookup(policy->rules_by_name, text);
}

static void release_original(void *policy) {
    policy_unref(policy);
}

struct policy *policy_with_count(struct policy *policy, size_t rule, uint64_t count) {
    struct rule changed = policy->rules[rule];
    if (!rule_set_count(&changed, count))
        return NULL;
    struct arena *arena = arena_new();
    struct policy *copy = memcpy(ARENA_NEW(arena, struct policy, 1), policy, sizeof *policy);
    arena_adopt(arena, policy_ref(policy), release_original);
    copy->arena = arena;
    copy->references = 1;
    copy->rules = ARENA_NEW(arena, struct rule, policy->rule_count);
    copy->rules_by_name = arena_new_table(arena, g_str_hash, g_str_equal);
    for (size_t i = 0; i < policy->rule_count; i++) {
        copy->rules[i] = i == rule ? changed : policy->rules[i];
        g_hash_table_insert(copy->rules_by_name, (char *)copy->rules[i].name, &copy->rules[i]);
    }
    return copy;
}

struct policy *policy_ref(struct policy *policy) {
    policy->references++;
    return policy;
}

void policy_unref(struct policy *policy) {
    if (policy && --policy->references == 0)
        arena_free(policy->arena);
}
