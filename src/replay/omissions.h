/* What a replay cannot judge, because the log does not record it or only a live gateway does it. */
#pragma once

#include <jansson.h>

#include "policy/policy.h"

/* Each text is a phrase for what the log lacks, such as "host names", or NULL. */
struct omissions {
    const struct policy *policy;
    char **for_rule;
    char *for_exempt, *for_deny;
};

/*
 * `sample` holds log entries. This modifies the policy: a rule that needs data which the sample
 * does not have will match no request, though calls can still name it.
 */
struct omissions omit_unjudged_rules(struct policy *policy, const GPtrArray *sample);
/* It also accepts a zeroed struct. */
void omissions_clear(struct omissions *omissions);

/* Adds sentences to `warnings`. The report has a row for each rule, but not of the old policy. */
void omissions_warn(const struct omissions *omissions, bool is_old_policy, json_t *warnings);
