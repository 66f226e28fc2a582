/* Hashes for tables whose keys outsiders choose, so that nobody can make the keys collide. */
#pragma once

#include <glib.h>

#include "text/span.h"

guint keyed_hash(struct span bytes);

/* A GHashFunc for strings. */
guint keyed_text_hash(gconstpointer text);
