/* Reads and formats the members of a replay's JSON report. */
#pragma once

#include <jansson.h>

#include "config/units.h"

/* Appends a sentence, formatted as by printf, to a JSON list. */
#define add_sentence(list, ...) json_array_append_new(list, json_sprintf(__VA_ARGS__))

static inline const char *text_of(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static inline uint64_t count_of(const json_t *object, const char *name) {
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

/* Formats a count, as in "1,000". The text is valid only until the end of the statement. */
#define COUNT_TEXT(object, name) (number_phrase(count_of(object, name)).text)

static inline struct phrase share_phrase(uint64_t part, uint64_t whole) {
    struct phrase phrase;
    double percent = 100 * (double)part / (double)MAX(whole, 1);
    g_snprintf(phrase.text, sizeof phrase.text,
               part && percent < 0.01 ? "<0.01%%"
               : part && percent < 1  ? "%.2f%%"
                                      : "%.1f%%",
               percent);
    return phrase;
}
