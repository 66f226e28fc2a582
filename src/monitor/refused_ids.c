#include "monitor/refused_ids.h"

#include <pthread.h>

#define SETS 256
#define WAYS 32
/* The rest of a set is left to its other clients, however often one is refused. */
#define WAYS_FOR_A_CLIENT 16
#define MAX_CLIENT_SIZE 1024

/* The request's ID follows the client's bytes. */
struct refusal_entry {
    struct top_client *client;
    uint64_t fingerprint;
    uint64_t serial; /* its place in the order of the set's entries, or 0 if it is unused */
    uint32_t room, id_size;
    int64_t wall_us;
};

struct set {
    pthread_mutex_t lock;
    uint64_t last_serial;
    struct refusal_entry *ways; /* NULL until the set is first used */
};

struct refused_ids {
    struct set sets[SETS];
};

struct refused_ids *refused_ids_new(void) {
    struct refused_ids *refused_ids = g_new0(struct refused_ids, 1);
    for (size_t i = 0; i < SETS; i++)
        pthread_mutex_init(&refused_ids->sets[i].lock, NULL);
    return refused_ids;
}

void refused_ids_free(struct refused_ids *refused_ids) {
    for (struct set *set = refused_ids->sets; set < refused_ids->sets + SETS; set++) {
        for (size_t way = 0; set->ways && way < WAYS; way++)
            g_free(set->ways[way].client);
        g_free(set->ways);
    }
    g_free(refused_ids);
}

/* Returns the client's own oldest entry if it has its full share, and otherwise the set's oldest.
 */
static struct refusal_entry *entry_to_replace(struct set *set, uint64_t fingerprint) {
    struct refusal_entry *oldest = set->ways, *oldest_own = NULL;
    size_t own_count = 0;
    for (struct refusal_entry *entry = set->ways; entry < set->ways + WAYS; entry++) {
        if (entry->serial < oldest->serial)
            oldest = entry;
        if (!entry->client || entry->fingerprint != fingerprint)
            continue;
        own_count++;
        if (!oldest_own || entry->serial < oldest_own->serial)
            oldest_own = entry;
    }
    return own_count < WAYS_FOR_A_CLIENT ? oldest : oldest_own;
}

void refused_ids_note(struct refused_ids *refused_ids, uint64_t rule, const struct check *check,
                      struct span id, int64_t wall_us) {
    if (check->client_size > MAX_CLIENT_SIZE)
        return;
    struct set *set = &refused_ids->sets[check->fingerprint[0] % SETS];
    size_t size = sizeof(struct top_client) + check->client_size + id.size;
    pthread_mutex_lock(&set->lock);
    set->ways = set->ways ?: g_new0(struct refusal_entry, WAYS);
    struct refusal_entry *entry = entry_to_replace(set, check->fingerprint[0]);
    entry->fingerprint = check->fingerprint[0];
    entry->serial = ++set->last_serial;
    if (entry->room < size) {
        entry->client = g_realloc(entry->client, size);
        entry->room = (uint32_t)size;
    }
    top_client_init(entry->client, check);
    entry->client->rule = rule;
    memcpy(entry->client->bytes + check->client_size, id.data, id.size);
    entry->id_size = (uint32_t)id.size;
    entry->wall_us = wall_us;
    pthread_mutex_unlock(&set->lock);
}

struct top_client *refused_ids_find(struct refused_ids *refused_ids, id_test *test,
                                    const void *context, int64_t *wall_us) {
    struct top_client *found = NULL;
    *wall_us = 0;
    for (struct set *set = refused_ids->sets; set < refused_ids->sets + SETS; set++) {
        pthread_mutex_lock(&set->lock);
        for (size_t way = 0; set->ways && way < WAYS; way++) {
            const struct refusal_entry *entry = &set->ways[way];
            const struct top_client *client = entry->client;
            if (!client || entry->wall_us <= *wall_us ||
                !test((struct span){client->bytes + client->size, entry->id_size}, context))
                continue;
            g_free(found);
            found = top_client_copy(client);
            *wall_us = entry->wall_us;
        }
        pthread_mutex_unlock(&set->lock);
    }
    return found;
}
