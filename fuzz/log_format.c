/* Fuzzes --format with the input's first line, and reads the other lines with it. */
#include "logs/format.h"
#include "support.h"

void fuzz(struct span input) {
    struct span first = span_cut(&input, '\n');
    g_autofree char *text = g_strndup(first.data, first.size);
    g_autofree char *error = NULL;
    struct line_format *format = line_format_new(text, WORDS("ip=client", "headers=sent"), &error);
    g_assert_true(!format != !error);
    if (!format)
        return;
    g_autoptr(GPtrArray) formats = g_ptr_array_new_with_free_func(line_format_free);
    g_ptr_array_add(formats, format);
    g_autofree struct parser *parser = g_new0(struct parser, 1);
    parser->syntax.formats = formats;
    for (const char *problem; input.size > 0;) {
        if (parser_read(parser, span_cut(&input, '\n'), &problem) != LINE_ENTRY)
            continue;
        g_autofree struct log_entry *entry = entry_copy(&parser->entry, &(struct spare_entries){0});
        g_assert_true(entry->time_us >= 0 && entry->time_us <= MAX_TIME);
    }
    parser_clear(parser);
}
