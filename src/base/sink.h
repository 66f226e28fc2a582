#pragma once

#include "text/span.h"

/* Receives a body piece by piece. If `add` is NULL, the body is discarded. */
struct body_sink {
    void (*add)(void *target, struct span piece);
    void *target;
};

#define DISCARD_BODY ((struct body_sink){0})
