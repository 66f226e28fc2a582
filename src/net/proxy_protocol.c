#include "net/proxy_protocol.h"

#include <arpa/inet.h>
#include <glib.h>

#define V1_SIGNATURE SPAN("PROXY ")
#define V1_LONGEST 107
#define V2_SIGNATURE SPAN("\r\n\r\n\0\r\nQUIT\n")
#define V2_FIXED_SIZE 16

enum { V2_LOCAL = 0x20, V2_PROXY = 0x21 };
enum { V2_UNSPECIFIED = 0x00, V2_TCP4 = 0x11, V2_TCP6 = 0x21, V2_UNIX = 0x31 };

static const struct proxy_header PARTIAL = {.state = PROXY_HEADER_PARTIAL};
static const struct proxy_header BAD = {.state = PROXY_HEADER_BAD};

static struct proxy_header with_client(size_t size, const void *bytes, size_t address_size) {
    struct proxy_header header = {PROXY_HEADER_WHOLE, size, true, {{[10] = 0xff, [11] = 0xff}}};
    memcpy(header.client.bytes + sizeof header.client - address_size, bytes, address_size);
    return header;
}

static bool cut_address(struct span *line, int family, struct in6_addr *address) {
    struct span word = span_cut(line, ' ');
    char text[V1_LONGEST] = "";
    memcpy(text, word.data, word.size);
    return inet_pton(family, text, address) == 1;
}

static bool is_port(struct span word) {
    uint64_t port;
    return span_to_number(word, UINT32_MAX, &port) && port <= UINT16_MAX;
}

static struct proxy_header parse_v1(struct span input) {
    size_t size = span_find(span_first(input, V1_LONGEST), '\n') + 1;
    if (size > MIN(input.size, V1_LONGEST))
        return input.size < V1_LONGEST ? PARTIAL : BAD;
    if (input.data[size - 2] != '\r' || span_has(span_first(input, size), '\0'))
        return BAD;
    struct span line = span_after(span_first(input, size - 2), V1_SIGNATURE.size);
    struct span protocol = span_cut(&line, ' ');
    if (span_equal(protocol, SPAN("UNKNOWN")))
        return (struct proxy_header){.state = PROXY_HEADER_WHOLE, .size = size};
    bool is_v4 = span_equal(protocol, SPAN("TCP4"));
    struct in6_addr source;
    struct in6_addr destination;
    if ((!is_v4 && !span_equal(protocol, SPAN("TCP6"))) ||
        !cut_address(&line, is_v4 ? AF_INET : AF_INET6, &source) ||
        !cut_address(&line, is_v4 ? AF_INET : AF_INET6, &destination) ||
        !is_port(span_cut(&line, ' ')) || !is_port(line))
        return BAD;
    return with_client(size, &source, is_v4 ? sizeof(struct in_addr) : sizeof source);
}

static struct proxy_header parse_v2(struct span input) {
    if (input.size < V2_FIXED_SIZE)
        return PARTIAL;
    const unsigned char *fields = (const unsigned char *)input.data + V2_SIGNATURE.size;
    size_t size = V2_FIXED_SIZE + ((size_t)fields[2] << 8 | fields[3]);
    if ((fields[0] != V2_LOCAL && fields[0] != V2_PROXY) || size > MAX_PROXY_HEADER)
        return BAD;
    if (input.size < size)
        return PARTIAL;
    if (fields[0] == V2_LOCAL || fields[1] == V2_UNSPECIFIED || fields[1] == V2_UNIX)
        return (struct proxy_header){.state = PROXY_HEADER_WHOLE, .size = size};
    size_t address_size = fields[1] == V2_TCP4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    if ((fields[1] != V2_TCP4 && fields[1] != V2_TCP6) ||
        size < V2_FIXED_SIZE + 2 * (address_size + sizeof(in_port_t)))
        return BAD;
    return with_client(size, input.data + V2_FIXED_SIZE, address_size);
}

static bool agrees_so_far(struct span input, struct span signature) {
    return memcmp(input.data, signature.data, MIN(input.size, signature.size)) == 0;
}

struct proxy_header proxy_header_parse(struct span input) {
    if (agrees_so_far(input, V1_SIGNATURE))
        return parse_v1(input);
    return agrees_so_far(input, V2_SIGNATURE) ? parse_v2(input)
                                              : (struct proxy_header){.state = PROXY_HEADER_ABSENT};
}
