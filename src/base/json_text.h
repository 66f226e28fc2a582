/* Writes JSON where building it with jansson would cost too much. */
#pragma once

#include "base/buffer.h"

/* With its quotes. Whatever the bytes, it is valid JSON, one line, and safe for a terminal. */
void json_add_string(struct buffer *out, struct span text);
