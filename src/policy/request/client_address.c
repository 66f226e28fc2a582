#include "policy/request/client_address.h"

#include "text/forwarded.h"

struct address request_client(const struct request *request, struct ranges trusted,
                              struct span header_name) {
    struct address client = request->peer;
    if (!request_peer_is_trusted(request, trusted))
        return client;
    /* Few logs record any other header than this one. */
    if (request->logged && !headers_find(request->headers, header_name))
        header_name = FORWARDED_FOR;
    for (size_t i = request->headers.count; i-- > 0;) {
        struct header field = request->headers.items[i];
        if (span_equal_nocase(field.name, header_name) && !follow_proxies(field, trusted, &client))
            break;
    }
    return client;
}
