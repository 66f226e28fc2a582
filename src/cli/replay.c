/* replay and suggest. */
#include <unistd.h>

#include "base/log.h"
#include "cli/operate.h"
#include "replay/suggest.h"

#define BAR_WIDTH 40
#define CLEAR_LINE "\r\033[K"
#define FIELD_HELP                                                                                 \
    "Where JSON lines have time, ip, method, path, request, host, status, headers or "             \
    "header:NAME. May be repeated"

static void show_progress(double share) {
    static unsigned turn;
    int filled = (int)(CLAMP(share, 0, 1) * BAR_WIDTH);
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '#', (size_t)filled);
    if (share < 0)
        fprintf(stderr, CLEAR_LINE "Reading %c", "|/-\\"[turn++ % 4]);
    else
        fprintf(stderr, CLEAR_LINE "[%-*s] %3.0f%%", BAR_WIDTH, bar, 100 * MIN(share, 1));
}

/* Returns false after reporting wrong usage. `names` ends in NULL. */
static bool prepare(const struct command *command, char **names, char **json_names,
                    const char *page, struct log_inputs *inputs) {
    for (char **option = json_names; option && *option; option++) {
        if (!json_name_is_valid(*option)) {
            usage_error(command, "--field takes WHAT=NAME, such as ip=client.address, not '%s'",
                        *option);
            return false;
        }
    }
    /* A forgotten name after --html would cost a log. */
    if (page && g_file_test(page, G_FILE_TEST_IS_REGULAR) &&
        !span_ends_nocase(span_of(page), SPAN(".html")) &&
        !span_ends_nocase(span_of(page), SPAN(".htm"))) {
        usage_error(command, "--html would overwrite %s, which is not named like a page", page);
        return false;
    }
    *inputs =
        (struct log_inputs){names, NULL, json_names, isatty(STDERR_FILENO) ? show_progress : NULL};
    return true;
}

/* Returns false after reporting why there is no report, or no page. */
static bool conclude(const struct log_inputs *inputs, const json_t *report, const char *problem,
                     const char *page) {
    g_autoptr(GError) error = NULL;
    if (inputs->show_progress)
        fputs(CLEAR_LINE, stderr);
    if (report && (!page || report_write_page(report, page, &error)))
        return true;
    log_line("%s", error ? error->message : problem);
    return false;
}

static struct policy *load(const char *path) {
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    struct policy *policy = policy_load(path, errors, NULL);
    print_lines(errors);
    return policy;
}

static int run_replay(const struct command *command, int argc, char **argv) {
    g_autofree char *page = NULL;
    g_autofree char *against = NULL;
    g_auto(GStrv) json_names = NULL;
    g_auto(GStrv) files = NULL;
    gboolean as_json = FALSE;
    gboolean decisions = FALSE;
    const GOptionEntry options[] = {
        {"against", 0, 0, G_OPTION_ARG_FILENAME, &against,
         "Show who is newly refused, and who is freed", "OLD_POLICY"},
        {"html", 0, 0, G_OPTION_ARG_FILENAME, &page, "Also write a page with charts", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print the report as JSON", NULL},
        {"decisions", 0, 0, G_OPTION_ARG_NONE, &decisions, "Print each request's decision instead",
         NULL},
        {"field", 0, 0, G_OPTION_ARG_STRING_ARRAY, &json_names, FIELD_HELP, "WHAT=NAME"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &files, NULL, NULL},
        {0},
    };
    struct log_inputs inputs;
    if (!parse_options(command, options, &argc, &argv))
        return EXIT_USAGE;
    if (!files || !files[1])
        return usage_error(command, "give a policy and one or more logs; - is standard input");
    if (as_json && decisions)
        return usage_error(command, "give either --json or --decisions");
    if (!prepare(command, files + 1, json_names, page, &inputs))
        return EXIT_USAGE;
    if (decisions && isatty(STDOUT_FILENO))
        inputs.show_progress = NULL;

    struct replay_options how = {load(files[0]), against ? load(against) : NULL,
                                 decisions ? stdout : NULL, page};
    g_autofree char *problem = NULL;
    bool is_loaded = how.policy && (how.old_policy || !against);
    json_auto_t *report = is_loaded ? replay(&inputs, &how, &problem) : NULL;
    if (report && decisions && !how.policy->enforces)
        log_line("no rule is enforced, so these show no refusal; remove 'mode: shadow'");
    policy_unref(how.policy);
    policy_unref(how.old_policy);
    bool is_done = is_loaded && conclude(&inputs, report, problem, page);
    if (report && as_json)
        print_json(report);
    if (report && (as_json || decisions))
        report_print_caveats(report, stderr);
    else if (report)
        report_print(report, stdout);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_suggest(const struct command *command, int argc, char **argv) {
    g_autofree char *page = NULL;
    g_autofree char *proxies = NULL;
    g_auto(GStrv) json_names = NULL;
    g_auto(GStrv) files = NULL;
    gboolean as_json = FALSE;
    const GOptionEntry options[] = {
        {"trusted-proxies", 0, 0, G_OPTION_ARG_STRING, &proxies,
         "Ranges whose logged X-Forwarded-For is believed, or 'private'", "LIST"},
        {"html", 0, 0, G_OPTION_ARG_FILENAME, &page, "Also write a page with charts", "FILE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print the policy and its report as JSON",
         NULL},
        {"field", 0, 0, G_OPTION_ARG_STRING_ARRAY, &json_names, FIELD_HELP, "WHAT=NAME"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &files, NULL, NULL},
        {0},
    };
    struct log_inputs inputs;
    if (!parse_options(command, options, &argc, &argv))
        return EXIT_USAGE;
    if (!files)
        return usage_error(command, "give one or more logs; - is standard input");
    if (!prepare(command, files, json_names, page, &inputs))
        return EXIT_USAGE;
    g_autofree char *problem = NULL;
    json_auto_t *report =
        logs_make_rereadable(&inputs, &problem) ? suggest(&inputs, proxies, page, &problem) : NULL;
    g_strfreev(inputs.paths);
    bool is_done = conclude(&inputs, report, problem, page);
    if (report && as_json)
        print_json(report);
    else if (report)
        fputs(json_string_value(json_object_get(report, "policy")), stdout);
    if (report && fflush(stdout) == 0)
        report_print_caveats(report, stderr);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command REPLAY_COMMAND = {"replay", "POLICY LOG...",
                                       "Show whom a policy would have refused in your access logs.",
                                       run_replay};
const struct command SUGGEST_COMMAND = {
    "suggest", "LOG...", "Print a policy that fits your access logs, with the evidence.",
    run_suggest};
