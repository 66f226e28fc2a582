/* HTTP requests, with the keys in their paths, headers and bodies. */
#include "doors/gateway/gateway.h"

#include "support.h"

void fuzz(struct span input) {
    converse(&GATEWAY_DOOR, input);
}
