/* What the commands that talk to a running node share. */
#pragma once

#include <jansson.h>

#include "cli/cli.h"

typedef struct admin_options {
    char *admin;
    char *duration;
    char *plan;
    gboolean as_json;
} admin_options_t;

bool parse_admin_options(const struct command *command, struct admin_options *options, int *argc,
                         char ***argv);
void admin_options_clear(struct admin_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(admin_options_t, admin_options_clear)

/* Returns the answer if the call succeeded. Otherwise `problem` is a message to free. */
json_t *ask_admin(const struct admin_options *options, const char *path, const json_t *body,
                  char **problem);

void print_json(const json_t *value);

/* A member's text, safe for a terminal even from a server that is not ours. Free it. */
char *member_text(const json_t *object, const char *name);
int64_t member_number(const json_t *object, const char *name);

/* "1 h 5 min" */
struct phrase wait_phrase(int64_t milliseconds);
struct phrase pause_phrase(int64_t milliseconds);
