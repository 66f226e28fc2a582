#include "logs/entry.h"

#include <glib.h>

/* A smaller copy gets this size too, so that most are interchangeable. */
#define USUAL_SIZE (sizeof(struct log_entry) + 96)

static size_t size_of_copy(const struct log_entry *entry) {
    size_t size = sizeof *entry + entry->headers.count * sizeof(struct header);
    for (size_t i = 0; i < LOG_TEXTS; i++)
        size += entry->texts[i].size + 1;
    for (size_t i = 0; i < entry->headers.count; i++)
        size += entry->headers.items[i].name.size + entry->headers.items[i].value.size + 2;
    return size;
}

/* Copies the text to `*next` with a NUL after it, and moves `*next` past both. */
static struct span copy_text(struct span text, char **next) {
    if (!text.data)
        return text;
    struct span copy = {memcpy(*next, text.data, text.size), text.size};
    (*next)[text.size] = '\0';
    *next += text.size + 1;
    return copy;
}

void entry_recycle(struct spare_entries *spares, struct log_entry *entry) {
    if (entry && entry->size == USUAL_SIZE && spares->count < G_N_ELEMENTS(spares->items))
        spares->items[spares->count++] = entry;
    else
        g_free(entry);
}

void spare_entries_clear(struct spare_entries *spares) {
    while (spares->count > 0)
        g_free(spares->items[--spares->count]);
}

struct log_entry *entry_copy(const struct log_entry *entry, struct spare_entries *spares) {
    size_t size = MAX(size_of_copy(entry), USUAL_SIZE);
    struct log_entry *copy =
        size == USUAL_SIZE && spares->count > 0 ? spares->items[--spares->count] : g_malloc(size);
    struct header *headers = (struct header *)(copy + 1);
    char *next = (char *)(headers + entry->headers.count);
    char *client = next;
    *copy = *entry;
    copy->size = size;
    copy->headers.items = headers;
    for (size_t i = 0; i < LOG_TEXTS; i++)
        copy->texts[i] = copy_text(entry->texts[i], &next);
    for (size_t i = 0; i < entry->headers.count; i++) {
        headers[i].name = copy_text(entry->headers.items[i].name, &next);
        headers[i].value = copy_text(entry->headers.items[i].value, &next);
    }
    for (size_t i = 0; entry->has_peer_name && i < entry->texts[LOG_CLIENT].size; i++)
        client[i] = ascii_lower(client[i]);
    return copy;
}

void entry_describe(const struct log_entry *entry, struct request *request, struct logged *logged) {
    const struct span *texts = entry->texts;
    logged->time_us = entry->time_us;
    logged->peer_name = entry->has_peer_name ? texts[LOG_CLIENT] : SPAN("");
    logged->basic_user = texts[LOG_USER];
    logged->customer = texts[LOG_CUSTOMER].size > 0 ? texts[LOG_CUSTOMER].data : NULL;
    logged->plan = texts[LOG_PLAN].data;
    *request = (struct request){.body_state = BODY_COMPLETE, .body = SPAN(""), .logged = logged};
    request->method = texts[LOG_METHOD].size ? texts[LOG_METHOD] : SPAN("-");
    /* A malformed request has no path. Only wildcards match "*". */
    request->target = texts[LOG_TARGET].size ? texts[LOG_TARGET] : SPAN("*");
    request->host = texts[LOG_HOST].size ? texts[LOG_HOST] : SPAN("");
    request->headers = entry->headers;
    request->peer = entry->peer;
    request->peer_is_proxy = texts[LOG_CLIENT].size == 0;
}
