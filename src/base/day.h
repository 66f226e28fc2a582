/* A date as the text YYYY-MM-DD, which sorts in the order of time. */
#pragma once

#include <glib.h>

#include "text/span.h"

#define DAY_SIZE 10

struct day {
    char text[DAY_SIZE + 1];
};

struct day day_of_date(const GDate *date);

/* Accepts only a real date from 1970 to 2199, in exactly that form. */
bool day_parse(struct span text, GDate *date);

/* The date in UTC at this Unix time. */
GDate date_at(int64_t time_us);

/* RFC 3339 in UTC, such as 2026-03-01T00:00:00Z, rounded up to a second. The caller frees it. */
char *time_text(int64_t time_us);
