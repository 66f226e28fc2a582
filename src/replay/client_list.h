/*
 * Lists of refused clients, which share a bounded amount of memory. When that is used up, the
 * longest list forgets the half of its clients who were refused least.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "replay/id_table.h"
#include "replay/simulation.h"

/* The most clients that the page has in one table. */
#define MAX_ROWS_IN_PAGE 10000

struct listed_client {
    uint64_t id; /* first, because the struct is its own key in `by_id` */
    uint64_t refused;
    uint64_t refused_before; /* by the old policy, in a comparison */
    int64_t first_us, last_us;
    char label[];
};

struct client_list {
    struct client_lists *owner;
    GPtrArray *clients; /* in the order of their first refusal, until they are sorted */
    GHashTable *by_id;
    struct id_table seen;
    /* It has forgotten some. One who comes back is counted from then on. */
    bool is_partial;
};

struct client_lists *client_lists_new(void);
void client_lists_free(struct client_lists *lists);
/* The list is freed with its owner. */
struct client_list *client_list_new(struct client_lists *owner);

/* Finds or adds a client of the simulation. The result is valid until the next call, on any list.
 */
struct listed_client *client_list_get(struct client_list *list, const struct simulation *simulation,
                                      struct keyed_client client);

static inline void client_count_refusal(struct listed_client *client, int64_t now_us) {
    client->first_us = client->refused++ ? client->first_us : now_us;
    client->last_us = now_us;
}

/* How many clients have been added. If `is_partial` is set, it may be an estimate. */
uint64_t client_list_total(const struct client_list *list);

/* Puts the most refused first, and returns `clients`. */
GPtrArray *client_list_sort(const struct client_list *list);

/* Appends further columns to a row, each after a tab. */
typedef void column_writer(GString *row, const struct listed_client *client, const void *context);

/*
 * A table for the page, as one string, since JSON's values would take several times the memory. A
 * row has the label, the refusals, those before, and the Unix times of the first and the last, with
 * tabs between them. `add_columns` may be NULL.
 */
json_t *client_rows(const GPtrArray *clients, column_writer *add_columns, const void *context);
