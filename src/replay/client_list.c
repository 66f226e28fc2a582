#include "replay/client_list.h"

#include <inttypes.h>

#include "policy/explain/client_label.h"

#define BYTES_FOR_CLIENTS ((size_t)32 << 20)
#define BYTES_FOR_COUNTING ((size_t)16 << 20)
/* What the allocator, the array and the hash table need for each client. */
#define OVERHEAD_OF_A_CLIENT 56

struct client_lists {
    GPtrArray *lists;
    size_t client_bytes;
    size_t counting_budget;
};

static void free_list(void *pointer) {
    struct client_list *list = pointer;
    g_hash_table_unref(list->by_id);
    g_ptr_array_unref(list->clients);
    id_table_clear(&list->seen);
    g_free(list);
}

struct client_lists *client_lists_new(void) {
    struct client_lists *lists = g_new(struct client_lists, 1);
    *lists =
        (struct client_lists){g_ptr_array_new_with_free_func(free_list), 0, BYTES_FOR_COUNTING};
    return lists;
}

void client_lists_free(struct client_lists *lists) {
    g_ptr_array_unref(lists->lists);
    g_free(lists);
}

struct client_list *client_list_new(struct client_lists *owner) {
    struct client_list *list = g_new(struct client_list, 1);
    *list = (struct client_list){.owner = owner,
                                 .clients = g_ptr_array_new_with_free_func(g_free),
                                 .by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
                                 .seen.budget = &owner->counting_budget};
    g_ptr_array_add(owner->lists, list);
    return list;
}

static int compare_refusals(gconstpointer first, gconstpointer second) {
    const struct listed_client *a = *(struct listed_client *const *)first;
    const struct listed_client *b = *(struct listed_client *const *)second;
    uint64_t of_a = a->refused + a->refused_before;
    uint64_t of_b = b->refused + b->refused_before;
    return (of_a < of_b) - (of_a > of_b);
}

GPtrArray *client_list_sort(const struct client_list *list) {
    g_ptr_array_sort(list->clients, compare_refusals);
    return list->clients;
}

static size_t bytes_of(const struct listed_client *client) {
    return sizeof *client + strlen(client->label) + OVERHEAD_OF_A_CLIENT;
}

static void shorten_longest(struct client_lists *owner) {
    struct client_list *longest = owner->lists->pdata[0];
    for (guint i = 1; i < owner->lists->len; i++)
        if (((struct client_list *)owner->lists->pdata[i])->clients->len > longest->clients->len)
            longest = owner->lists->pdata[i];
    GPtrArray *clients = client_list_sort(longest);
    for (guint i = clients->len / 2; i < clients->len; i++) {
        owner->client_bytes -= bytes_of(clients->pdata[i]);
        g_hash_table_remove(longest->by_id, clients->pdata[i]);
    }
    g_ptr_array_set_size(clients, (gint)clients->len / 2);
    longest->is_partial = true;
}

static struct listed_client *add_client(struct client_list *list, uint64_t id, const char *label) {
    while (list->owner->client_bytes > BYTES_FOR_CLIENTS)
        shorten_longest(list->owner);
    size_t label_size = strlen(label) + 1;
    struct listed_client *client = g_malloc0(sizeof *client + label_size);
    client->id = id;
    memcpy(client->label, label, label_size);
    g_ptr_array_add(list->clients, client);
    g_hash_table_add(list->by_id, client);
    id_table_add(&list->seen, id);
    list->owner->client_bytes += bytes_of(client);
    return client;
}

struct listed_client *client_list_get(struct client_list *list, const struct simulation *simulation,
                                      struct keyed_client client) {
    uint64_t id = id_of(client.bytes);
    struct listed_client *found = g_hash_table_lookup(list->by_id, &id);
    if (found)
        return found;
    g_autofree char *label = client.key ? client_label(simulation->policy, client.key, client.bytes)
                                        : g_strdup("(no valid key)");
    return add_client(list, id, label);
}

uint64_t client_list_total(const struct client_list *list) {
    return list->is_partial ? MAX(id_table_total(&list->seen), list->clients->len)
                            : list->clients->len;
}

json_t *client_rows(const GPtrArray *clients, column_writer *add_columns, const void *context) {
    g_autoptr(GString) rows = g_string_new(NULL);
    for (guint i = 0; i < MIN(clients->len, MAX_ROWS_IN_PAGE); i++) {
        const struct listed_client *client = clients->pdata[i];
        g_string_append_printf(rows, "%s%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRId64 "\t%" PRId64,
                               i > 0 ? "\n" : "", client->label, client->refused,
                               client->refused_before, client->first_us / LG_SECOND,
                               client->last_us / LG_SECOND);
        if (add_columns)
            add_columns(rows, client, context);
    }
    return json_string(rows->str);
}
