/*
 * Finds the extent of JSON values without parsing them, because a parsed megabyte can take 70 MB
 * and 100 ms. It checks that strings end, that brackets balance in number, and that there are no
 * stray characters. Anything that must be strictly valid is then given to jansson.
 */
#pragma once

#include "text/span.h"

struct json_extent {
    size_t size;  /* 0 if the text does not begin with a value */
    size_t parts; /* commas and opening brackets, which is about the number of values inside */
};

/* Measures the first value in the text. */
struct json_extent json_measure(struct span text);

/*
 * `name` and `value` are as written, so strings have their quotes. Returning false stops the scan.
 */
typedef bool json_member_visitor(struct span name, struct span value, void *context);

/*
 * Visits each member of an object in turn, including those whose name is repeated. Returns true if
 * the text is one object and nothing else, and no visit returned false.
 */
bool json_scan_object(struct span text, json_member_visitor *visit, void *context);
