#include "text/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#define V4_OFFSET 12

static const unsigned char V4_MAPPED[V4_OFFSET] = {[10] = 0xff, [11] = 0xff};

static struct address from_v4(struct in_addr v4) {
    struct address address;
    memcpy(address.bytes, V4_MAPPED, V4_OFFSET);
    memcpy(address.bytes + V4_OFFSET, &v4, sizeof v4);
    return address;
}

size_t address_scan_v4(struct span text, struct address *address) {
    unsigned char bytes[4];
    size_t at = 0;
    for (size_t i = 0; i < sizeof bytes; i++) {
        if (i > 0 && (at == text.size || text.data[at++] != '.'))
            return 0;
        size_t start = at;
        unsigned number = 0;
        for (; at < text.size && at - start < 3 && ascii_is_digit(text.data[at]); at++)
            number = number * 10 + (unsigned)(text.data[at] - '0');
        /* Some programs read a leading zero as octal. */
        if (at == start || number > UINT8_MAX || (text.data[start] == '0' && at - start > 1))
            return 0;
        bytes[i] = (unsigned char)number;
    }
    memcpy(address->bytes, V4_MAPPED, V4_OFFSET);
    memcpy(address->bytes + V4_OFFSET, bytes, sizeof bytes);
    return at;
}

static bool is_v4(struct span text, struct address *address) {
    struct address found;
    bool is_whole = text.size > 0 && address_scan_v4(text, &found) == text.size;
    if (is_whole)
        *address = found;
    return is_whole;
}

static bool parse_bare(struct span text, struct address *address) {
    char copy[INET6_ADDRSTRLEN] = {0};
    if (text.size == 0 || text.size >= sizeof copy || span_has(text, '\0'))
        return false;
    return is_v4(text, address) ||
           inet_pton(AF_INET6, memcpy(copy, text.data, text.size), address->bytes) == 1;
}

/* Returns the host, and leaves in `port` all that follows it, colon included. */
static struct span split_port(struct span text, struct span *port) {
    size_t bracket = span_find(text, ']');
    if (bracket < text.size && text.data[0] == '[') {
        *port = span_after(text, bracket + 1);
        return span_after(span_first(text, bracket), 1);
    }
    size_t colon = span_find(text, ':');
    if (colon < text.size && span_has(span_after(text, colon + 1), ':'))
        colon = text.size;
    *port = span_after(text, colon);
    return span_first(text, colon);
}

static bool parse_port(struct span digits, uint16_t *port) {
    uint64_t number;
    bool valid = span_to_number(digits, UINT16_MAX + 1, &number) && number <= UINT16_MAX;
    *port = (uint16_t)number;
    return valid;
}

static bool parse_colon_port(struct span text, uint16_t *port) {
    return text.size > 0 && text.data[0] == ':' && parse_port(span_after(text, 1), port);
}

bool address_parse(struct span text, struct address *address) {
    if (is_v4(text, address))
        return true;
    struct span port_text;
    uint16_t port;
    struct span host = split_port(text, &port_text);
    return (port_text.size == 0 || parse_colon_port(port_text, &port)) &&
           parse_bare(span_before(host, '%'), address);
}

bool address_is_v4(struct address address) {
    return memcmp(address.bytes, V4_MAPPED, V4_OFFSET) == 0;
}

struct address address_masked(struct address address, unsigned prefix) {
    if (prefix < 128) {
        address.bytes[prefix / 8] &= (unsigned char)(0xff00U >> prefix % 8);
        memset(address.bytes + prefix / 8 + 1, 0, 15 - prefix / 8);
    }
    return address;
}

struct address_text address_format(struct address address) {
    struct address_text result;
    if (address_is_v4(address))
        inet_ntop(AF_INET, address.bytes + V4_OFFSET, result.text, sizeof result.text);
    else
        inet_ntop(AF_INET6, address.bytes, result.text, sizeof result.text);
    return result;
}

bool range_parse(struct span text, struct range *range) {
    struct span host = span_before(text, '/');
    uint64_t bits = span_has(host, ':') ? 128 : 32;
    uint64_t prefix = bits;
    if (!parse_bare(host, &range->first) ||
        (host.size < text.size && !span_to_number(span_after(text, host.size + 1), 999, &prefix)) ||
        prefix > bits)
        return false;
    range->prefix = (unsigned)(prefix + 128 - bits);
    range->first = address_masked(range->first, range->prefix);
    return true;
}

static const struct {
    const char *name, *ranges;
} NAMED_LISTS[] = {
    {"private", "127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 ::1 fc00::/7"},
    /* As published at https://www.cloudflare.com/ips/. */
    {"cloudflare", "103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 104.16.0.0/13 104.24.0.0/14 "
                   "108.162.192.0/18 131.0.72.0/22 141.101.64.0/18 162.158.0.0/15 172.64.0.0/13 "
                   "173.245.48.0/20 188.114.96.0/20 190.93.240.0/20 197.234.240.0/22 "
                   "198.41.128.0/17 2400:cb00::/32 2405:8100::/32 2405:b500::/32 2606:4700::/32 "
                   "2803:f800::/32 2a06:98c0::/29 2c0f:f248::/32"},
};

struct span ranges_expand_name(struct span text) {
    for (size_t i = 0; i < sizeof NAMED_LISTS / sizeof *NAMED_LISTS; i++)
        if (span_equal_nocase(text, span_of(NAMED_LISTS[i].name)))
            return span_of(NAMED_LISTS[i].ranges);
    return (struct span){0};
}

/* IPv4 sorts apart, because a range such as ::/0 must not match the mapped addresses inside it. */
static int compare_addresses(const struct address *a, const struct address *b) {
    int families = address_is_v4(*b) - address_is_v4(*a);
    return families ? families : memcmp(a, b, sizeof *a);
}

static int compare_ranges(const void *first, const void *second) {
    const struct range *a = first;
    const struct range *b = second;
    int order = compare_addresses(&a->first, &b->first);
    return order ? order : (int)a->prefix - (int)b->prefix;
}

static bool range_contains(const struct range *range, struct address address) {
    struct address masked = address_masked(address, range->prefix);
    return memcmp(&masked, &range->first, sizeof masked) == 0 &&
           address_is_v4(address) == address_is_v4(range->first);
}

struct ranges ranges_sorted(struct range *items, size_t count) {
    struct ranges ranges = {items, 0};
    if (count > 0)
        qsort(items, count, sizeof *items, compare_ranges);
    for (size_t i = 0; i < count; i++)
        if (ranges.count == 0 || !range_contains(&items[ranges.count - 1], items[i].first))
            items[ranges.count++] = items[i];
    return ranges;
}

const struct range *ranges_find(struct ranges ranges, struct address address) {
    size_t low = 0;
    for (size_t high = ranges.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_addresses(&ranges.items[middle].first, &address) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && range_contains(&ranges.items[low - 1], address) ? &ranges.items[low - 1]
                                                                      : NULL;
}

union endpoint endpoint_of(struct address address, uint16_t port) {
    union endpoint endpoint;
    memset(&endpoint, 0, sizeof endpoint);
    if (address_is_v4(address)) {
        endpoint.v4.sin_family = AF_INET;
        endpoint.v4.sin_port = htons(port);
        memcpy(&endpoint.v4.sin_addr, address.bytes + V4_OFFSET, sizeof endpoint.v4.sin_addr);
    } else {
        endpoint.v6.sin6_family = AF_INET6;
        endpoint.v6.sin6_port = htons(port);
        memcpy(&endpoint.v6.sin6_addr, address.bytes, sizeof address.bytes);
    }
    return endpoint;
}

bool endpoint_parse(const char *text, union endpoint *endpoint) {
    memset(endpoint, 0, sizeof *endpoint);
    if (strncmp(text, "unix:", strlen("unix:")) == 0) {
        endpoint->local.sun_family = AF_UNIX;
        size_t room = sizeof endpoint->local.sun_path;
        int size = snprintf(endpoint->local.sun_path, room, "%s", text + strlen("unix:"));
        return size > 0 && (size_t)size < room;
    }
    uint16_t port;
    struct address address = from_v4((struct in_addr){htonl(INADDR_LOOPBACK)});
    if (!parse_port(span_of(text), &port)) {
        struct span port_text;
        struct span host = split_port(span_of(text), &port_text);
        if (!parse_colon_port(port_text, &port) ||
            !(span_equal_nocase(host, SPAN("localhost")) || parse_bare(host, &address)))
            return false;
    }
    *endpoint = endpoint_of(address, port);
    return true;
}

socklen_t endpoint_size(const union endpoint *endpoint) {
    if (endpoint->any.sa_family == AF_UNIX)
        return sizeof endpoint->local;
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->v4 : sizeof endpoint->v6;
}

struct address endpoint_address(const union endpoint *endpoint) {
    if (endpoint->any.sa_family == AF_INET)
        return from_v4(endpoint->v4.sin_addr);
    struct address address = {0};
    if (endpoint->any.sa_family == AF_INET6)
        memcpy(address.bytes, &endpoint->v6.sin6_addr, sizeof address.bytes);
    return address;
}

struct address_text endpoint_format(const union endpoint *endpoint) {
    struct address_text result;
    struct address_text host = address_format(endpoint_address(endpoint));
    size_t room = sizeof result.text;
    if (endpoint->any.sa_family == AF_UNIX)
        snprintf(result.text, room, "unix:%s", endpoint->local.sun_path);
    else if (endpoint->any.sa_family == AF_INET)
        snprintf(result.text, room, "%.*s:%u", INET6_ADDRSTRLEN, host.text,
                 ntohs(endpoint->v4.sin_port));
    else
        snprintf(result.text, room, "[%.*s]:%u", INET6_ADDRSTRLEN, host.text,
                 ntohs(endpoint->v6.sin6_port));
    return result;
}

bool endpoint_is_local(const union endpoint *endpoint) {
    struct address address = endpoint_address(endpoint);
    return endpoint->any.sa_family == AF_UNIX ||
           (address_is_v4(address) ? address.bytes[12] == 127
                                   : memcmp(&address, &in6addr_loopback, sizeof address) == 0);
}

struct address_text range_format(struct range range) {
    struct address_text result = address_format(range.first);
    size_t size = strlen(result.text);
    if (range.prefix < 128)
        snprintf(result.text + size, sizeof result.text - size, "/%u",
                 range.prefix - (address_is_v4(range.first) ? IPV4_PREFIX_OFFSET : 0));
    return result;
}
