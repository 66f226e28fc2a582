/* Runs logs through a policy. The report is JSON, from which the text and the page are made. */
#pragma once

#include <stdio.h>

#include "logs/logs.h"
#include "policy/policy.h"

struct replay_options {
    struct policy *policy;
    struct policy *old_policy; /* may be NULL */
    FILE *decisions;           /* may be NULL */
    bool measures_peaks;
};

/* Returns NULL, with `error` set to a message to free. Every text in it is safe for a terminal. */
json_t *replay(const struct log_inputs *inputs, const struct replay_options *options, char **error);

/* text.c */
void report_print(const json_t *report, FILE *out);
/* Only what qualifies it: rules left out, lines skipped, and warnings. */
void report_print_caveats(const json_t *report, FILE *out);

/* page.c */
bool report_write_page(const json_t *report, const char *path, GError **error);
