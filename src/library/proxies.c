/* The public calls that find a client's address behind proxies. */
#include <stdio.h>
#include <stdlib.h>

#include "library/checks.h"
#include "text/forwarded.h"

struct lg_proxies {
    struct span header;
    unsigned ipv6_prefix;
    struct ranges trusted;
    struct range items[];
};

static struct span cut_word(struct span *list) {
    size_t size = 0;
    while (size < list->size && list->data[size] != ',' && !ascii_is_space(list->data[size]))
        size++;
    struct span word = span_first(*list, size);
    *list = span_after(*list, size + (size < list->size));
    return word;
}

/* Counts the ranges, and stores them unless `items` is NULL. Returns false if one is not valid. */
static bool read_trusted(struct span list, struct range *items, size_t *count) {
    *count = 0;
    while (list.size > 0) {
        struct span word = cut_word(&list);
        struct span named = ranges_expand_name(word);
        for (struct span rest = named.size > 0 ? named : word; rest.size > 0; ++*count) {
            struct range range;
            if (!range_parse(cut_word(&rest), items ? &items[*count] : &range))
                return false;
        }
    }
    return true;
}

lg_status lg_proxies_new(const lg_proxies_config *config, lg_proxies **result) {
    if (result)
        *result = NULL;
    if (!config || !result)
        return LG_ERROR_ARGUMENT;
    lg_proxies_config own;
    lg_status status =
        lg_struct_read(&own, sizeof own, FIRST_PROXIES_CONFIG_SIZE, config, config->size);
    if (status != LG_OK)
        return status;
    struct span list = span_of(own.trusted ? own.trusted : "");
    size_t count;
    if (own.ipv6_prefix > 128 || !read_trusted(list, NULL, &count))
        return LG_ERROR_PROXIES;
    lg_proxies *proxies = malloc(sizeof *proxies + count * sizeof *proxies->items);
    if (!proxies)
        return LG_ERROR_MEMORY;
    read_trusted(list, proxies->items, &count);
    /* Only Forwarded has a syntax of its own. */
    bool is_forwarded = own.header && span_equal_nocase(span_of(own.header), SPAN("Forwarded"));
    proxies->header = is_forwarded ? SPAN("Forwarded") : SPAN("X-Forwarded-For");
    proxies->ipv6_prefix = own.ipv6_prefix ? (unsigned)own.ipv6_prefix : DEFAULT_IPV6_PREFIX;
    proxies->trusted = ranges_sorted(proxies->items, count);
    *result = proxies;
    return LG_OK;
}

void lg_proxies_free(lg_proxies *proxies) {
    free(proxies);
}

lg_status lg_client_address(const lg_proxies *proxies, const char *peer, const char *forwarded,
                            size_t forwarded_size, char address[LG_ADDRESS_ROOM]) {
    if (!proxies || !address || (!forwarded && forwarded_size > 0))
        return LG_ERROR_ARGUMENT;
    struct address client = {0};
    bool is_trusted =
        !peer || !*peer ||
        (address_parse(span_of(peer), &client) && ranges_contain(proxies->trusted, client));
    if (is_trusted && forwarded_size > 0)
        follow_proxies((struct header){proxies->header, {forwarded, forwarded_size}},
                       proxies->trusted, &client);
    struct range range = client_range(client, proxies->ipv6_prefix);
    /* A bare IPv6 address would stand for its /64 as a key. */
    bool needs_prefix = range.prefix == 128 && !address_is_v4(client);
    snprintf(address, LG_ADDRESS_ROOM, "%.*s%s", LG_ADDRESS_ROOM - 8, range_format(range).text,
             needs_prefix ? "/128" : "");
    return LG_OK;
}
