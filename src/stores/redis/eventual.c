/*
 * `consistency: eventual`: decides from the local copy, and runs the exchanges of own_usage.h.
 *
 * All threads share the counters that are in use. A counter's lock is held around every change to
 * its local copy, so that an answer from Redis cannot overwrite a request that is being counted.
 * The thread that first uses a counter runs all its exchanges, which keeps them in order. It has a
 * Redis client for that alone, with a long timeout, so a distant Redis is not down for it.
 */
#include <sodium.h>

#include "base/log.h"
#include "stores/redis/own_usage.h"
#include "stores/redis/private.h"

#define SHARDS 64
/* A million counters, of about 200 bytes each. */
#define MAX_IN_A_SHARD 16384
/* A turn of the loop serves this many counters, so that requests do not wait behind them. */
#define MAX_IN_A_TURN 2000
/* With this many exchanges waiting for Redis, further counters wait too. */
#define MAX_BACKLOG 20000

struct eventual_counter {
    struct counter_name name;
    struct own_usage own;
    int64_t due_us;
    GList link; /* in one of its exchanger's queues */
};

struct eventual_counters {
    struct {
        pthread_mutex_t lock;
        GHashTable *by_name;
    } shards[SHARDS];
    struct scope node; /* random; it makes this process's receipts its own */
    _Atomic(uint64_t) last_number, unshared_checks;
};

struct exchanger {
    struct fleet_store *store;
    struct redis_client *redis;
    struct redis_events events;
    _Atomic(int64_t) timeout_us;
    GQueue scheduled; /* the counters, by when they are due */
    GQueue parked;    /* those that wait for a server to be up */
    GQueue calls;
    struct timer timer, parked_timer;
    bool is_counted; /* in the fleet's `pending_writes` */
};

struct exchange_call {
    struct part part;
    struct exchange exchange;
    struct remote_counter remote;
    struct exchanger *exchanger;
    struct eventual_counter *counter;
    GList link;
};

static unsigned shard_of(struct counter_name name) {
    return counter_hash(name) % SHARDS;
}

static void for_each_lock(struct eventual_counters *counters, uint64_t shards,
                          int (*action)(pthread_mutex_t *)) {
    for (; shards; shards &= shards - 1)
        action(&counters->shards[__builtin_ctzll(shards)].lock);
}

static void lock(struct fleet *fleet, struct counter_name name) {
    pthread_mutex_lock(&fleet->eventual->shards[shard_of(name)].lock);
}

static void unlock(struct fleet *fleet, struct counter_name name) {
    pthread_mutex_unlock(&fleet->eventual->shards[shard_of(name)].lock);
}

static GHashTable *table_for(struct fleet *fleet, struct counter_name name) {
    return fleet->eventual->shards[shard_of(name)].by_name;
}

/* A node that stops waits for its counters' last exchanges, unless their server is down. */
static void reschedule(struct exchanger *exchanger) {
    const struct eventual_counter *first = g_queue_peek_head(&exchanger->scheduled);
    timer_set(exchanger->store->loop, &exchanger->timer, first ? first->due_us : NO_DEADLINE);
    exchanger->store->fleet->pending_writes += (first != NULL) - exchanger->is_counted;
    exchanger->is_counted = first;
}

static void on_exchange_done(struct part *part, enum part_result result) {
    g_autofree struct exchange_call *call = (struct exchange_call *)part;
    struct fleet *fleet = call->exchanger->store->fleet;
    g_queue_unlink(&call->exchanger->calls, &call->link);
    lock(fleet, call->counter->name);
    if (result == PART_ANSWERED)
        own_usage_end(&call->counter->own, fleet->memory->table, &call->exchange, call->remote,
                      memory_store_now(fleet->memory));
    else
        own_usage_fail(&call->counter->own, &call->exchange, result == PART_MAY_HAVE_RUN);
    unlock(fleet, call->counter->name);
}

/* The counter is locked, and its server is up. */
static void send_exchange(struct exchanger *exchanger, struct eventual_counter *counter) {
    struct fleet *fleet = exchanger->store->fleet;
    struct exchange_call *call = g_new(struct exchange_call, 1);
    *call =
        (struct exchange_call){.part = {.checks = &call->exchange.check,
                                        .remote_counters = &call->remote,
                                        .count = 1,
                                        .may_pass = true,
                                        .done = on_exchange_done,
                                        .exchange = &call->exchange.numbers},
                               .exchange = {.check = {.client = &counter->name.client,
                                                      .client_size = sizeof counter->name.client,
                                                      .scope = counter->name.scope},
                                            .numbers.number = ++fleet->eventual->last_number},
                               .exchanger = exchanger,
                               .counter = counter,
                               .link.data = call};
    for (size_t i = 0; i < sizeof(struct scope); i++)
        call->exchange.numbers.receipt.bytes[i] =
            counter->name.scope.bytes[i] ^ fleet->eventual->node.bytes[i];
    own_usage_begin(&counter->own, fleet->memory->table, &call->exchange,
                    memory_store_now(fleet->memory));
    g_queue_push_tail_link(&exchanger->calls, &call->link);
    redis_send(exchanger->redis, &call->part);
}

static void serve_counter(struct exchanger *exchanger, struct eventual_counter *counter) {
    struct fleet *fleet = exchanger->store->fleet;
    struct counter_name name = counter->name;
    lock(fleet, name);
    int64_t now_us = memory_store_now(fleet->memory);
    enum exchange_need need = own_usage_need(&counter->own, now_us);
    bool is_down = redis_is_down_for(exchanger->redis, &name.client);
    if (need == EXCHANGE_NEVER || (is_down && own_usage_is_obsolete(&counter->own, now_us))) {
        g_hash_table_remove(table_for(fleet, name), counter);
    } else if (is_down) {
        if (!exchanger->parked.head)
            timer_set(exchanger->store->loop, &exchanger->parked_timer,
                      loop_now(exchanger->store->loop) + EXCHANGE_EVERY_US);
        g_queue_push_tail_link(&exchanger->parked, &counter->link);
    } else {
        if (need == EXCHANGE_NOW && redis_is_up_for(exchanger->redis, &name.client))
            send_exchange(exchanger, counter);
        counter->due_us = loop_now(exchanger->store->loop) + EXCHANGE_EVERY_US;
        g_queue_push_tail_link(&exchanger->scheduled, &counter->link);
    }
    unlock(fleet, name);
}

static void on_due(struct timer *timer) {
    struct exchanger *exchanger = CONTAINER_OF(timer, struct exchanger, timer);
    /* Those that are nearly due go too, so that busy counters come to share their calls. */
    int64_t until_us = loop_now(exchanger->store->loop) + EXCHANGE_EVERY_US / 10;
    for (size_t served = 0; exchanger->scheduled.head; served++) {
        struct eventual_counter *counter = exchanger->scheduled.head->data;
        if (counter->due_us > until_us)
            break;
        if (served == MAX_IN_A_TURN || redis_backlog(exchanger->redis) >= MAX_BACKLOG) {
            counter->due_us = loop_now(exchanger->store->loop) + LG_MILLISECOND;
            break;
        }
        g_queue_pop_head_link(&exchanger->scheduled);
        serve_counter(exchanger, counter);
    }
    reschedule(exchanger);
}

/* A parked counter may become obsolete, or its hash slot may move to a server that is up. */
static void on_parked_due(struct timer *timer) {
    struct exchanger *exchanger = CONTAINER_OF(timer, struct exchanger, parked_timer);
    for (guint left = MIN(exchanger->parked.length, MAX_IN_A_TURN); left > 0; left--)
        serve_counter(exchanger, g_queue_pop_head_link(&exchanger->parked)->data);
    if (exchanger->parked.head)
        timer_set(exchanger->store->loop, timer,
                  loop_now(exchanger->store->loop) + EXCHANGE_EVERY_US);
    reschedule(exchanger);
}

static void schedule_at_once(struct exchanger *exchanger, struct eventual_counter *counter) {
    counter->due_us = 1;
    g_queue_push_head_link(&exchanger->scheduled, &counter->link);
}

static void on_server_up(struct redis_events *events) {
    struct exchanger *exchanger = CONTAINER_OF(events, struct exchanger, events);
    while (exchanger->parked.head)
        schedule_at_once(exchanger, g_queue_pop_head_link(&exchanger->parked)->data);
    reschedule(exchanger);
}

static void on_redis_time(struct redis_events *events, int64_t now_us) {
    fleet_follow_clock(CONTAINER_OF(events, struct exchanger, events)->store->fleet, now_us);
}

static struct exchanger *exchanger_of(struct fleet_store *store) {
    if (store->exchanger)
        return store->exchanger;
    struct fleet *fleet = store->fleet;
    struct exchanger *exchanger = store->exchanger = g_new(struct exchanger, 1);
    *exchanger = (struct exchanger){
        .store = store,
        .events = {on_redis_time, on_server_up, store->events.durations, &exchanger->timeout_us},
        .timeout_us = MAX(fleet->settings->timeout_us, EXCHANGE_TIMEOUT_US),
        .timer.fire = on_due,
        .parked_timer.fire = on_parked_due};
    exchanger->redis = redis_client_new(store->loop, fleet->settings, fleet->tls,
                                        &fleet->exchange_health, &exchanger->events);
    return exchanger;
}

void exchanger_free(struct exchanger *exchanger) {
    redis_client_free(exchanger->redis);
    timer_stop(&exchanger->timer);
    timer_stop(&exchanger->parked_timer);
    while (exchanger->calls.head)
        g_free(g_queue_pop_head_link(&exchanger->calls)->data);
    g_free(exchanger);
}

/* The counter's shard is locked. Returns NULL if it is full. */
static struct eventual_counter *find_or_add(struct fleet_store *store, struct counter_name name) {
    GHashTable *table = table_for(store->fleet, name);
    struct eventual_counter *counter = g_hash_table_lookup(table, &name);
    if (counter || g_hash_table_size(table) == MAX_IN_A_SHARD)
        return counter;
    counter = g_new(struct eventual_counter, 1);
    *counter = (struct eventual_counter){.name = name, .link.data = counter};
    g_hash_table_add(table, counter);
    schedule_at_once(exchanger_of(store), counter);
    reschedule(store->exchanger);
    return counter;
}

static int64_t change_by(const struct check *check, bool request_passes) {
    int64_t cost = (int64_t)check->cost;
    if (check->operation == OPERATION_TAKE)
        return request_passes && check->verdict.allowed ? cost : 0;
    if (check->operation == OPERATION_CHARGE)
        return cost;
    const struct rate *rate = &check->rate;
    int64_t now_us = check->verdict.at_us;
    int64_t start_us = rate->algorithm == ALGORITHM_QUOTA ? rate->window.start_us
                       : rate->algorithm == ALGORITHM_FIXED_WINDOW
                           ? now_us - now_us % rate->period_us
                           : 0;
    return check->operation == OPERATION_REFUND && check->charged_at_us >= start_us ? -cost : 0;
}

bool eventual_decide(struct fleet_store *store, struct check *checks, size_t count, bool may_pass) {
    struct fleet *fleet = store->fleet;
    uint64_t shards = 0;
    for (size_t i = 0; i < count; i++)
        shards |= UINT64_C(1) << shard_of(counter_name_of(&checks[i]));
    for_each_lock(fleet->eventual, shards, pthread_mutex_lock);
    int64_t now_us = memory_store_now(fleet->memory);
    (may_pass ? lg_table_run : lg_table_run_refused)(fleet->memory->table, checks, count, now_us);
    for (size_t i = 0; i < count; i++)
        may_pass &= checks[i].verdict.allowed || checks[i].shadow;
    for (size_t i = 0; i < count; i++) {
        struct eventual_counter *counter = find_or_add(store, counter_name_of(&checks[i]));
        if (counter) {
            own_usage_note(&counter->own, &checks[i], change_by(&checks[i], may_pass), now_us);
        } else {
            fleet->eventual->unshared_checks++;
            LOG_SELDOM("too many eventual counters are in use, so some count on this node alone");
        }
    }
    for_each_lock(fleet->eventual, shards, pthread_mutex_unlock);
    return may_pass;
}

void eventual_take_answer(struct fleet_store *store, const struct check *check,
                          struct remote_counter remote) {
    struct fleet *fleet = store->fleet;
    struct counter_name name = counter_name_of(check);
    lock(fleet, name);
    struct eventual_counter *counter = g_hash_table_lookup(table_for(fleet, name), &name);
    if (counter && check_forgets_usage(check))
        counter->own.total = counter->own.sent;
    own_usage_apply_answer(counter ? &counter->own : &(struct own_usage){0}, fleet->memory->table,
                           check, remote, memory_store_now(fleet->memory));
    unlock(fleet, name);
}

uint64_t fleet_unshared_checks(const struct fleet *fleet) {
    return fleet->eventual->unshared_checks;
}

struct eventual_counters *eventual_counters_new(void) {
    struct eventual_counters *counters = g_new0(struct eventual_counters, 1);
    randombytes_buf(&counters->node, sizeof counters->node);
    for (size_t i = 0; i < SHARDS; i++) {
        pthread_mutex_init(&counters->shards[i].lock, NULL);
        counters->shards[i].by_name =
            g_hash_table_new_full(counter_name_hash, counter_names_equal, g_free, NULL);
    }
    return counters;
}

static void add_to_journal(void *key, void *unused, void *journal) {
    const struct eventual_counter *counter = key;
    struct journal_entry entry = {counter->name, counter->own.rate,
                                  counter->own.total - counter->own.sent};
    if (entry.rate.algorithm == ALGORITHM_QUOTA && entry.amount != 0)
        g_array_append_val(journal, entry);
}

void eventual_counters_free(struct eventual_counters *counters, GArray *journal) {
    for (size_t i = 0; i < SHARDS; i++) {
        g_hash_table_foreach(counters->shards[i].by_name, add_to_journal, journal);
        g_hash_table_unref(counters->shards[i].by_name);
    }
    g_free(counters);
}
