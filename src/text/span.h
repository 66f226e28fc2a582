/* A span is a view of bytes that it does not own. They need not end in NUL, and may contain it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t size;
};

#define SPAN_INIT(literal)                                                                         \
    { "" literal, sizeof(literal) - 1 }
#define SPAN(literal) ((struct span)SPAN_INIT(literal))
/* For printf's %.*s. */
#define SPAN_ARGS(span) (int)(span).size, (span).data

/* An HTTP header. */
struct header {
    struct span name;
    struct span value;
};

struct headers {
    const struct header *items;
    size_t count;
};

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

static inline struct span span_first(struct span span, size_t size) {
    return (struct span){span.data, size < span.size ? size : span.size};
}

static inline struct span span_after(struct span span, size_t size) {
    return (struct span){span.data + size, span.size - size};
}

static inline char ascii_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool ascii_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_letter(char c) {
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_equal_nocase(struct span a, struct span b) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

static inline bool span_starts_nocase(struct span span, struct span prefix) {
    return span_equal_nocase(span_first(span, prefix.size), prefix);
}

static inline bool span_ends_nocase(struct span span, struct span suffix) {
    return span.size >= suffix.size &&
           span_equal_nocase(span_after(span, span.size - suffix.size), suffix);
}

/* The index of the first `c`, or the span's size if there is none. */
static inline size_t span_find(struct span span, char c) {
    const char *found = span.size ? memchr(span.data, c, span.size) : NULL;
    return found ? (size_t)(found - span.data) : span.size;
}

static inline bool span_has(struct span span, char c) {
    return span_find(span, c) < span.size;
}

static inline struct span span_before(struct span span, char c) {
    return span_first(span, span_find(span, c));
}

/* Returns the text before the next separator, and moves `rest` past that separator. */
static inline struct span span_cut(struct span *rest, char separator) {
    struct span item = span_before(*rest, separator);
    *rest = span_after(*rest, item.size + (item.size < rest->size));
    return item;
}

static inline bool span_is_ascii(struct span text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] & 0x80)
            return false;
    return true;
}

static inline bool ascii_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline struct span span_trim(struct span span) {
    while (span.size > 0 && ascii_is_space(span.data[0]))
        span = span_after(span, 1);
    while (span.size > 0 && ascii_is_space(span.data[span.size - 1]))
        span.size--;
    return span;
}

/* Returns false unless the span is all decimal digits. A number above `most` is clamped to it. */
static inline bool span_to_number(struct span span, uint64_t most, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < span.size; i++) {
        unsigned digit = (unsigned)(span.data[i] - '0');
        if (digit > 9)
            return false;
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digit, number) || *number > most)
            *number = most;
    }
    return span.size > 0;
}

#define MAX_DIGITS 20

/* Writes the number at the end of `digits`. printf would cost more than a whole decision. */
static inline struct span number_to_span(uint64_t number, char digits[MAX_DIGITS]) {
    size_t first = MAX_DIGITS;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return (struct span){digits + first, MAX_DIGITS - first};
}

/* The value of a hex digit, or -1. */
static inline int ascii_hex_value(char c) {
    c = ascii_lower(c);
    return ascii_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Decodes the two hex digits at offset `at`. Returns false if there are not two. */
static inline bool span_hex_byte(struct span span, size_t at, char *byte) {
    if (at + 2 > span.size)
        return false;
    int high = ascii_hex_value(span.data[at]);
    int low = ascii_hex_value(span.data[at + 1]);
    if (high < 0 || low < 0)
        return false;
    *byte = (char)(high << 4 | low);
    return true;
}

static inline struct span without_byte_order_mark(struct span text) {
    return span_after(text, span_equal(span_first(text, 3), SPAN("\xef\xbb\xbf")) ? 3 : 0);
}

/*
 * Splits "http://host:80/path" into the authority "host:80" and the rest, "/path", which stays in
 * `url`. Returns false, and changes nothing, unless the scheme is http or https.
 */
static inline bool url_cut_authority(struct span *url, struct span *authority) {
    if (!span_starts_nocase(*url, SPAN("http://")) && !span_starts_nocase(*url, SPAN("https://")))
        return false;
    struct span rest = span_after(*url, span_find(*url, ':') + strlen("://"));
    *authority = span_before(span_before(rest, '/'), '?');
    *url = span_after(rest, authority->size);
    return true;
}

static inline bool is_header_name(struct span name) {
    for (size_t i = 0; i < name.size; i++)
        if (!ascii_is_letter(name.data[i]) && !ascii_is_digit(name.data[i]) &&
            !span_has(SPAN("!#$%&'*+-.^_`|~"), name.data[i]))
            return false;
    return name.size > 0;
}

/* The first header with this name, in any letter case, or NULL. */
static inline const struct header *headers_find(struct headers headers, struct span name) {
    for (size_t i = 0; i < headers.count; i++)
        if (span_equal_nocase(headers.items[i].name, name))
            return &headers.items[i];
    return NULL;
}

/* The token in an Authorization header's value, or an empty span if the scheme is not Bearer. */
static inline struct span bearer_token(struct span value) {
    size_t size = strlen("Bearer");
    bool is_bearer = span_starts_nocase(value, SPAN("Bearer")) && value.size > size &&
                     ascii_is_space(value.data[size]);
    return is_bearer ? span_trim(span_after(value, size)) : SPAN("");
}

/*
 * Compares header names, ignoring case and treating '_' as '-'. Applications behind CGI, WSGI, Rack
 * or PHP cannot tell X_Api_Key from X-Api-Key.
 */
static inline bool header_names_alike(struct span a, struct span b) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if ((a.data[i] == '_' ? '-' : ascii_lower(a.data[i])) !=
            (b.data[i] == '_' ? '-' : ascii_lower(b.data[i])))
            return false;
    return true;
}
