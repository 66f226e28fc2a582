/* One connection to one Redis or Sentinel. It connects and signs in when it has a command to send.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "config/redis.h"
#include "net/dial.h"

struct redis_link;

/* The caller's own state for a command embeds this, and lives until `answered` is called. */
struct awaited {
    /* `reply` is NULL if the connection failed. This must not close or free the link. */
    void (*answered)(struct awaited *awaited, const redisReply *reply);
    int64_t deadline_us; /* past it, the connection is given up */
    GList place;
};

struct redis_link {
    struct redis_address address;
    struct destination destination;
    struct stream stream;
    struct dial dial;
    enum { LINK_CLOSED, LINK_DIALING, LINK_OPEN } state;
    redisReader *reader;
    struct buffer unsent; /* while dialing */
    GQueue awaited;
    unsigned greetings; /* replies to AUTH and SELECT that are still to come */
    struct timer timer;
    struct chore chore;

    /* Called as it fails, before the commands under way hear of it. May be NULL. */
    void (*failed)(struct redis_link *link);
    bool timed_out;
    char error[256];
};

/* It copies the host's name. The credentials and `tls` must outlive it. */
void redis_link_init(struct redis_link *link, struct loop *loop,
                     const struct redis_address *address, SSL_CTX *tls,
                     void (*failed)(struct redis_link *));
/* Closes it, and gives each command under way a NULL reply. It may be used again. */
void redis_link_close(struct redis_link *link, const char *why);
void redis_link_free(struct redis_link *link);

/* Returns the buffer to write one command to. It goes out with the others of this round. */
struct buffer *redis_link_begin_command(struct redis_link *link, struct awaited *awaited);

/* Sends them now. */
void redis_link_send(struct redis_link *link);

/* Reads what has arrived, even if the loop has not yet heard of it. */
void redis_link_poll(struct redis_link *link);

static inline struct span reply_text(const redisReply *reply) {
    bool is_text = reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_ERROR;
    return is_text ? (struct span){reply->str, reply->len} : SPAN("");
}

/* NULL unless `reply` is an array that has such an element. */
static inline const redisReply *reply_element(const redisReply *reply, size_t index) {
    return reply && reply->type == REDIS_REPLY_ARRAY && index < reply->elements
               ? reply->element[index]
               : NULL;
}
