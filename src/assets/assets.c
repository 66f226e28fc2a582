#include "assets/assets.h"

#include <glib.h>

#include "base/embed.h"

/* The build writes asset_list.h, with a line of ASSET(symbol, name, path) for each file. */
#define ASSET(symbol, name, path) EMBED(symbol, path)
#include "asset_list.h"
#undef ASSET

struct span asset(struct span name) {
    static const struct {
        struct span name;
        struct span (*content)(void);
    } FILES[] = {
#define ASSET(symbol, name, path) {SPAN_INIT(name), symbol},
#include "asset_list.h"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++)
        if (span_equal(FILES[i].name, name))
            return FILES[i].content();
    return SPAN("");
}
