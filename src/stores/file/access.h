/* Reads one counter from a locked segment of a file, and writes it back once it has changed. */
#pragma once

#include "stores/file/layout.h"

/* Their `table` is a struct file_table. */
extern const struct access_methods lg_file_access;

/* Whether the parts of the file that the check is about to read look undamaged. */
bool lg_file_is_sound_for(struct file_segment *segment, const struct check *check);
