/* The lines of the decision log. A request has one line, and a call has one for each check. */
#pragma once

#include "engine/observe.h"

/* Returns false if the decision log has no operation of this name. */
bool decision_log_read_operation(const char *name, enum operation *operation);

/* If the decision is to be logged, writes all that needs the policy to the admission's `log`. */
void decision_log_prepare(struct admission *admission, enum outcome outcome);

/* Adds what the event tells, and hands the result to the log's writer. */
void decision_log_write(const struct admission *admission, const struct admission_event *event);
