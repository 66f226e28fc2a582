/*
 * Each proxy appends to the header, so only its end can be believed. It is therefore read from the
 * right, where nothing that the client wrote, such as an unclosed quote, can change the reading.
 */
#include "text/forwarded.h"

static bool is_escaped(struct span text, size_t index) {
    size_t backslashes = 0;
    while (backslashes < index && text.data[index - backslashes - 1] == '\\')
        backslashes++;
    return backslashes % 2;
}

/* Removes and returns what follows the last separator, which with `has_quotes` is not quoted. */
static struct span cut_last(struct span *list, char separator, bool has_quotes) {
    size_t start = list->size;
    for (bool is_quoted = false; start > 0 && (is_quoted || list->data[start - 1] != separator);
         start--)
        is_quoted ^= has_quotes && list->data[start - 1] == '"' && !is_escaped(*list, start - 1);
    struct span last = span_after(*list, start);
    list->size = start > 0 ? start - 1 : 0;
    return span_trim(last);
}

/* The `for` parameter of one element of Forwarded (RFC 7239). It is empty unless there is one. */
static struct span forwarded_client(struct span element) {
    struct span client = SPAN("");
    size_t count = 0;
    while (element.size > 0) {
        struct span value = cut_last(&element, ';', true);
        if (!span_equal_nocase(span_cut(&value, '='), SPAN("for")))
            continue;
        bool is_quoted = value.size >= 2 && *value.data == '"' && value.data[value.size - 1] == '"';
        client = is_quoted ? (struct span){value.data + 1, value.size - 2} : value;
        count++;
    }
    return count == 1 ? client : SPAN("");
}

bool follow_proxies(struct header field, struct ranges trusted, struct address *client) {
    bool is_forwarded = span_equal_nocase(field.name, SPAN("Forwarded"));
    for (struct span hops = field.value; hops.size > 0;) {
        struct span hop = cut_last(&hops, ',', is_forwarded);
        struct address address;
        if (hop.size == 0)
            continue;
        /* Stop at an unparsable entry: the client may have forged those to its left. */
        if (!address_parse(is_forwarded ? forwarded_client(hop) : hop, &address))
            return false;
        *client = address;
        if (!ranges_contain(trusted, address))
            return false;
    }
    return true;
}
