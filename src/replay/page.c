/* Writes a report as one self-contained HTML page. */
#include "assets/assets.h"
#include "replay/replay.h"

static void append(GString *page, const char *before, struct span text, const char *after) {
    g_string_append(page, before);
    g_string_append_len(page, text.data, (gssize)text.size);
    g_string_append(page, after);
}

/* A page that is one file cannot import, so the modules become one, in an order that runs. */
static void append_modules(GString *page) {
    static const char *const MODULES[] = {
        "format.js",        "dashboard/dom.js", "report/data.js", "report/widgets.js",
        "report/table.js",  "report/charts.js", "report/rule.js", "report/comparison.js",
        "report/answer.js", "report/main.js"};
    g_string_append(page, "<script type=\"module\">");
    for (size_t i = 0; i < G_N_ELEMENTS(MODULES); i++) {
        for (struct span rest = asset(span_of(MODULES[i])); rest.size > 0;) {
            struct span line = span_cut(&rest, '\n');
            if (!span_starts_nocase(line, SPAN("import ")))
                append(page, "", line, "\n");
        }
    }
    g_string_append(page, "</script>\n");
}

bool report_write_page(const json_t *report, const char *path, GError **error) {
    g_autofree char *json = json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_autoptr(GString) data = g_string_new(json);
    /* Escape <, so that text from a log cannot close the <script> element. */
    g_string_replace(data, "<", "\\u003c", 0);
    g_autoptr(GString) page = g_string_new(NULL);
    append(page, "", asset(SPAN("report/page.html")), "");
    append(page, "<style>", asset(SPAN("style.css")), "");
    append(page, "", asset(SPAN("report/style.css")), "</style>\n");
    append(page, "<script id=\"report\" type=\"application/json\">", span_of(data->str),
           "</script>\n");
    append(page, "<script>", asset(SPAN("chart.js")), "</script>\n");
    append_modules(page);
    return g_file_set_contents_full(path, page->str, (gssize)page->len, G_FILE_SET_CONTENTS_NONE,
                                    0666, error);
}
