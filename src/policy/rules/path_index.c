#include "policy/rules/path_index.h"

#define MAX_DEPTH 8

/*
 * A node in a trie of path segments. A rule is stored at the node that its pattern leads to, up to
 * the first ** or MAX_DEPTH segments. A search collects the rules of every node that it passes.
 */
struct path_index {
    struct span segment; /* first, because the node is its own key in the parent's `literals` */
    GHashTable *literals;
    struct path_index *any; /* the child for a capture or a wildcard segment */
    struct rule_set *rules;
    size_t word_count; /* the rest of its words are 0 */
};

static struct path_index *any_child(struct arena *arena, struct path_index *tree) {
    if (!tree->any)
        tree->any = ARENA_NEW(arena, struct path_index, 1);
    return tree->any;
}

static struct path_index *literal_child(struct arena *arena, struct path_index *tree,
                                        struct span segment) {
    if (!tree->literals)
        tree->literals = arena_new_table(arena, span_key_hash, span_keys_equal);
    struct path_index *child = g_hash_table_lookup(tree->literals, &segment);
    if (!child) {
        child = ARENA_NEW(arena, struct path_index, 1);
        child->segment = segment;
        g_hash_table_add(tree->literals, child);
    }
    return child;
}

static struct path_index *node_for_pattern(struct arena *arena, struct path_index *tree,
                                           const struct path_pattern *pattern) {
    size_t depth = 0;
    for (struct span rest = pattern->prefix; rest.size > 0 && depth < MAX_DEPTH; depth++)
        tree = literal_child(arena, tree, reading_cut_segment(&rest));
    for (size_t i = 0; i < pattern->segment_count && depth < MAX_DEPTH; i++, depth++) {
        const struct pattern_segment *segment = &pattern->segments[i];
        if (segment->kind == SEGMENT_ANY_DEPTH)
            break;
        tree = segment->kind == SEGMENT_LITERAL ? literal_child(arena, tree, segment->text)
                                                : any_child(arena, tree);
    }
    return tree;
}

static void add_rule(struct arena *arena, struct path_index *node, size_t rule) {
    if (!node->rules)
        node->rules = ARENA_NEW(arena, struct rule_set, 1);
    node->rules->words[rule / 64] |= UINT64_C(1) << rule % 64;
    node->word_count = MAX(node->word_count, rule / 64 + 1);
}

struct path_index *path_index_new(struct arena *arena, const struct rule *rules, size_t count) {
    struct path_index *root = ARENA_NEW(arena, struct path_index, 1);
    for (size_t rule = 0; rule < count; rule++) {
        struct conditions match = rules[rule].match;
        if (match.count == 0)
            add_rule(arena, root, rule);
        for (const struct condition *each = match.items; each < match.items + match.count; each++) {
            if (each->path_count == 0)
                add_rule(arena, root, rule);
            for (size_t i = 0; i < each->path_count; i++)
                add_rule(arena, node_for_pattern(arena, root, &each->paths[i]), rule);
        }
    }
    return root;
}

static void collect_rules(const struct path_index *tree, struct span rest, struct rule_set *found) {
    for (size_t i = 0; tree->rules && i < tree->word_count; i++)
        found->words[i] |= tree->rules->words[i];
    if (rest.size == 0 || !(tree->literals || tree->any))
        return;
    struct span segment = reading_cut_segment(&rest);
    const struct path_index *child =
        tree->literals ? g_hash_table_lookup(tree->literals, &segment) : NULL;
    if (child)
        collect_rules(child, rest, found);
    if (tree->any)
        collect_rules(tree->any, rest, found);
}

struct rule_set path_index_search(const struct path_index *tree, const struct readings *readings) {
    struct rule_set found = {0};
    for (size_t i = 0; i < readings->count; i++)
        collect_rules(tree, reading_at(readings, i), &found);
    return found;
}
