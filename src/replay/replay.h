/* Runs logs through a policy. The result is a JSON report, which can be shown as text or HTML. */
#pragma once

#include <stdio.h>

#include "logs/logs.h"
#include "policy/policy.h"

struct replay_options {
    struct policy *policy;
    struct policy *old_policy; /* may be NULL */
    FILE *decisions;           /* may be NULL */
    bool warns_of_surge;
    /*
     * The report gets a member `page`, with what only the HTML page shows. That reads the logs
     * several times, so their sources must be frozen.
     */
    bool is_for_page;
};

/*
 * Returns the report, in which every string is safe for a terminal. On failure it returns NULL, and
 * sets `error` to one or more lines that the caller frees.
 */
json_t *replay(const struct log_inputs *given, const struct replay_options *options, char **error);

/* Prints the whole report as text. */
void report_print(const json_t *report, FILE *out);
/* Prints only the rules that were left out, the lines that were skipped, and the warnings. */
void report_print_caveats(const json_t *report, FILE *out);

/* Writes the report as an HTML file. On failure it sets `error` and returns false. */
bool report_write_page(const json_t *report, const char *path, GError **error);
