#include "policy/rules/ranges.h"

#define FILE_MARK "file:"
#define MOST_ERRORS_IN_A_FILE 10

/* Returns false unless the text is an address, a range or the name of a list. */
static bool add_ranges(GArray *found, struct span text) {
    struct range range;
    if (range_parse(text, &range)) {
        g_array_append_val(found, range);
        return true;
    }
    struct span list = ranges_expand_name(text);
    for (struct span rest = list; rest.size > 0;)
        if (range_parse(span_cut(&rest, ' '), &range))
            g_array_append_val(found, range);
    return list.size > 0;
}

/* Block lists start their comments with # or with a semicolon. */
static void add_file(struct reader *reader, const struct node *node, const char *name,
                     GArray *found) {
    const char *path = reader_resolve_path(reader, node, name);
    if (reader->inputs)
        inputs_add(reader->inputs, path);
    g_autoptr(GBytes) content = reader_load_file(reader, path, node->position);
    if (!content || g_bytes_get_size(content) == 0)
        return;
    struct span rest = without_byte_order_mark(
        (struct span){g_bytes_get_data(content, NULL), g_bytes_get_size(content)});
    struct position position = {path, 0, 1};
    if (span_has(rest, '\0')) {
        reader_fail(reader, node, "%s is not UTF-8 text; it may have been saved as UTF-16", path);
        return;
    }
    char line_end = span_has(rest, '\n') ? '\n' : '\r';
    for (size_t errors = 0; rest.size > 0 && errors < MOST_ERRORS_IN_A_FILE;) {
        struct span line = span_trim(span_before(span_before(span_cut(&rest, line_end), '#'), ';'));
        position.line++;
        if (line.size == 0 || add_ranges(found, line))
            continue;
        errors++;
        reader_fail_at(
            reader, position,
            "'%.*s' is not an address or a range such as 10.0.0.0/8; write one to a line",
            SPAN_ARGS(span_first(line, 80)));
    }
}

static void add_item(struct reader *reader, const struct node *node, GArray *found) {
    /* With a space after the colon, YAML makes a map of it. */
    const struct node *file = node->count == 1 ? node_get(node, "file") : NULL;
    const char *text = read_scratch_text(reader, file ?: node);
    if (!text)
        return;
    if (file || g_str_has_prefix(text, FILE_MARK))
        add_file(reader, node, file ? text : text + strlen(FILE_MARK), found);
    else if (!add_ranges(found, span_trim(span_of(text))))
        reader_fail(reader, node,
                    "'%.80s' is not an address, a range such as 10.0.0.0/8, 'private', "
                    "'cloudflare' or file:PATH",
                    text);
}

static struct ranges keep_sorted(struct arena *arena, GArray *found) {
    size_t count = found->len;
    return ranges_sorted(arena_adopt(arena, g_array_free(found, FALSE), g_free), count);
}

struct ranges ranges_read(struct reader *reader, const struct node *node) {
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct range));
    for (size_t i = 0; i < node_list_size(node); i++)
        add_item(reader, node_list_item(node, i), found);
    return keep_sorted(reader->arena, found);
}

struct ranges ranges_named(struct arena *arena, const char *name) {
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct range));
    add_ranges(found, span_of(name));
    return keep_sorted(arena, found);
}
