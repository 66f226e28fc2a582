/* Tells from a POST's path what kind of call to a model's API it is. */
#pragma once

#include "text/span.h"

enum endpoint_kind {
    ENDPOINT_OTHER,     /* it may generate anything */
    ENDPOINT_CHAT,      /* OpenAI's chat or completions, whose streams have usage only if asked */
    ENDPOINT_OLLAMA,    /* Ollama's chat or generate */
    ENDPOINT_EMBEDDING, /* it has input only */
    ENDPOINT_FREE,      /* it generates nothing */
    ENDPOINT_DEFERRED,  /* the work is done later or elsewhere, so no response has its usage */
};

/* `path` is in lower case and has no trailing slash. */
enum endpoint_kind endpoint_kind_of(struct span path);

/* The model that a path such as /v1beta/models/MODEL:generatecontent names, or an empty span. */
struct span endpoint_model(struct span path);
