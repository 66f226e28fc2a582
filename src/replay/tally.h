/* Counts the requests that each rule allows and refuses in a replay, in total and per client. */
#pragma once

#include "replay/client_list.h"
#include "replay/omissions.h"
#include "replay/peaks.h"

#define PENDING_COUNTS 16

/* A request meets exactly one of these four ends under each rule that applies to it. */
struct rule_tally {
    uint64_t allowed, refused;
    uint64_t overruled; /* it had room, but another rule refused it */
    uint64_t invalid;   /* its key was missing or in doubt */

    uint64_t delayed;
    double delays_us;
    int64_t longest_delay_us;
    struct id_table clients; /* each one's allowed requests, above 32 bits of all its requests */
    struct client_list *refused_clients;
};

struct tally {
    const struct policy *policy;
    struct rule_tally *rules;
    struct peaks *peaks; /* NULL unless they are measured */
    size_t budget;
    /* Counts that wait while their clients' slots are fetched into the CPU's cache. */
    struct pending_count {
        struct id_table *clients;
        uint64_t id, amount;
    } pending[PENDING_COUNTS];
    size_t next_pending;
};

/* `measures_peaks` needs a second table of counters, and about doubles the time of a replay. */
struct tally *tally_new(const struct policy *policy, struct client_lists *lists,
                        bool measures_peaks);
void tally_free(struct tally *tally);

/* Counts the decision that the simulation has just made for `entry`. */
void tally_add(struct tally *tally, const struct simulation *simulation,
               const struct log_entry *entry);
/* Call it after the last entry, and before the calls below. */
void tally_finish(struct tally *tally);

static inline uint64_t tally_requests(const struct rule_tally *rule) {
    return rule->allowed + rule->refused + rule->overruled + rule->invalid;
}

json_t *tally_rules_json(const struct tally *tally, const struct omissions *omissions);
/* Lists the clients with the most refusals, across all rules. */
json_t *tally_clients_json(const struct tally *tally);
/* The client_rows() of a rule, with each client's requests and peak, which are 0 if unknown. */
json_t *tally_rows(const struct tally *tally, size_t rule, const struct client_list *clients);
void tally_warn(const struct tally *tally, json_t *warnings);
