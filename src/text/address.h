/* IP addresses and ranges, and the addresses of sockets. */
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include "text/span.h"

/* An IPv4 address is stored IPv6-mapped, so 192.0.2.1 and ::ffff:192.0.2.1 are the same client. */
struct address {
    unsigned char bytes[16];
};

#define IPV4_PREFIX_OFFSET 96

struct range {
    struct address first;
    unsigned prefix; /* out of 128 bits, so an IPv4 /24 is 120 */
};

/* In the order that ranges_sorted() gives them. */
struct ranges {
    struct range *items;
    size_t count;
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

struct address_text {
    char text[sizeof(struct sockaddr_un) + 8];
};

/* Also accepts a port, brackets or a zone, as proxies send them, and ignores those. */
bool address_parse(struct span text, struct address *address);
/* Returns the size of the IPv4 address that the text begins with, or 0. */
size_t address_scan_v4(struct span text, struct address *address);
bool address_is_v4(struct address address);
struct address address_masked(struct address address, unsigned prefix);
struct address_text address_format(struct address address);

/* The addresses that count as one client with this one. */
static inline struct range client_range(struct address address, unsigned ipv6_prefix) {
    unsigned prefix = address_is_v4(address) ? 128 : ipv6_prefix;
    return (struct range){address_masked(address, prefix), prefix};
}

/* Parses ADDRESS or ADDRESS/PREFIX. */
bool range_parse(struct span text, struct range *range);
/* The ranges of the list "private" or "cloudflare", with a space between them. Else it is empty. */
struct span ranges_expand_name(struct span text);
/* It leaves out the prefix of a single address. */
struct address_text range_format(struct range range);
/* Sorts the ranges in place, and leaves out each one that lies within another. */
struct ranges ranges_sorted(struct range *items, size_t count);

/* The range that has the address, or NULL. It takes logarithmic time. */
const struct range *ranges_find(struct ranges ranges, struct address address);

static inline bool ranges_contain(struct ranges ranges, struct address address) {
    return ranges.count > 0 && ranges_find(ranges, address);
}

union endpoint endpoint_of(struct address address, uint16_t port);
/* Parses PORT (on loopback), ADDRESS:PORT, localhost:PORT or unix:PATH. */
bool endpoint_parse(const char *text, union endpoint *endpoint);
/* Whether it is a loopback address or a Unix socket. */
bool endpoint_is_local(const union endpoint *endpoint);
socklen_t endpoint_size(const union endpoint *endpoint);
/* A Unix socket gives the unspecified address, ::. */
struct address endpoint_address(const union endpoint *endpoint);
struct address_text endpoint_format(const union endpoint *endpoint);
