/*
 * An admission takes one request or call through the limits. Every door uses one, in this order:
 *
 *   admission_begin()
 *   admission_request_head()        or admission_begin_call() and admission_add_check()
 *   admission_decide()              optional, to refuse a request before its body is read
 *   admission_request_body()        if a rule's key is in the body
 *   admission_decide()
 *   admission_admit()               if the door will serve the request; it may have to queue
 *   admission_decide(), _admit()    again after the queue, for its slots or for `obey_retry_after`
 *   admission_response_head()
 *   admission_response_data()       for each piece, and then _end(), if it has `metering`
 *   admission_response_trailer()
 *   admission_finish()              always, from any phase
 *
 * It owns the client's identity, a receipt for each check, and what each check cost in the end. It
 * holds the policy only until the request is admitted, so a long stream keeps no old policy alive.
 */
#pragma once

#include "base/sink.h"
#include "engine/granting.h"

#define MAX_CHECKS_IN_A_CALL 64
#define MAX_REQUEST_ID 128

/*
 * An admission moves down this list until admission_finish() makes it idle again. It goes back only
 * around the extra decisions above.
 */
enum admission_phase {
    ADMISSION_IDLE,
    ADMISSION_BEGUN,
    ADMISSION_NEEDS_BODY,
    ADMISSION_INVALID,    /* the request cannot be judged, and must be answered with `error` */
    ADMISSION_MATCHED,    /* it has its checks, or a call is adding them */
    ADMISSION_DECIDING,   /* the store has the checks, and the admission must stay where it is */
    ADMISSION_DECIDED,    /* every check has its verdict */
    ADMISSION_QUEUED,     /* a leaky bucket holds the request until `queued_until_us` */
    ADMISSION_PAST_QUEUE, /* it must be decided again */
    ADMISSION_ADMITTED,   /* the request may go on */
    ADMISSION_RESPONDING, /* the response's head has been seen */
};

enum admission_kind {
    ADMISSION_OF_REQUEST, /* the rules' conditions choose the checks */
    ADMISSION_OF_CALL,    /* the caller names the rules and the clients */
    ADMISSION_INTERNAL,   /* a call by an operator or a replay, which is not logged as traffic */
};

enum outcome { OUTCOME_ALLOWED, OUTCOME_REFUSED, OUTCOME_STORE_DOWN };

enum upstream_failure { UPSTREAM_OK, UPSTREAM_UNAVAILABLE, UPSTREAM_TIMED_OUT };

/* What an admission knows about one of its checks, besides what the store needs. */
struct receipt {
    /* These two are in the policy, and are NULL once the request is admitted. */
    const struct rule *rule;
    const struct plan *given_plan; /* the plan that a call named, or NULL */

    /* What the response needs of the rule. Once the request is admitted, these are copies. */
    const char *rule_name;
    uint64_t rule_serial; /* see struct rule_stats */
    struct cost cost;
    const bool *counted_statuses;
    const struct ban_steps *ban_steps;
    struct calendar calendar;
    bool shows_headers;
    bool obeys_retry_after;

    size_t client_offset;                    /* in the admission's `clients` */
    size_t usage_key_offset, usage_key_size; /* in its `usage_keys`; empty if it is not recorded */
    struct granted granted;
    /* It is admitted and recorded, but no counter has its cost: see is_charged(). */
    bool is_only_recorded;
    int64_t ban_us;   /* 0 during a pause, because such a ban would take effect after it */
    bool is_shadow;   /* the rule is in shadow mode, or the node is paused */
    bool is_free;     /* the rule counts tokens, and this request uses none */
    bool awaits_cost; /* the response may still state the cost */
    bool is_held, has_new_turn; /* see hold.c */
    bool is_pending;            /* it is counted in the monitor's `pending`; see settle.c */
    uint64_t final_cost;        /* what the client has been charged, after any settlement */
};

/* It starts zeroed, and keeps its memory from one request to the next. */
struct admission {
    struct store_call call; /* the checks; first, so that the store's callback can find the rest */
    struct receipt *receipts; /* one for each check */
    /*
     * The checks of rules that are unlimited for this customer. They and their receipts follow the
     * call's own, are never sent to the store, and exist only so that their usage is recorded.
     */
    size_t unlimited_count;
    struct buffer clients; /* the bytes that identify each check's client, one after another */
    struct buffer usage_keys;
    enum admission_phase phase;
    enum admission_kind kind;
    struct engine *engine;
    const struct policy *policy; /* NULL once the request is admitted */
    struct facts facts;          /* once the request is admitted, only `identity` is left */
    struct request_error error;
    const struct rule *rejecting_rule; /* whose key has made it INVALID, or NULL */
    bool is_exempt;
    bool is_denied;        /* it is INVALID because of the policy's `deny` */
    bool has_unsafe_path;  /* it climbs above the root, or has too many readings to tell */
    bool must_have_body;   /* a rule that needs the body is enforced */
    bool records_body;     /* such a rule is recorded, so the body is worth a full wait */
    bool needs_prompt;     /* a rule that needs the body reads it as a call to a model */
    bool has_checked_head; /* the rules that do not need the body have been asked for room */
    bool is_unserved; /* the gateway sets this until some of the request reaches the upstream */
    int64_t clock_offset_us;   /* a verdict's time plus this is Unix time */
    int64_t held_us;           /* how much longer `obey_retry_after` holds it, as last found */
    const char *holding_rule;  /* its name */
    struct metering *metering; /* NULL unless the response's body may change a cost */
    /* These two are monotonic times. */
    int64_t queued_until_us;
    int64_t renew_at_us; /* when admission_renew() is due; LG_NEVER if it holds no slot */
    /* The door sets these three for the event. The wait is -1 unless the pool has a queue. */
    enum upstream_failure upstream_failure;
    int64_t pool_wait_us;
    char request_id[MAX_REQUEST_ID + 1]; /* empty unless Lifeguard has answered with an error */

    /* The rest belongs to the engine. */
    size_t room; /* for this many checks */
    struct thread_policy *held_policy;
    struct buffer copies; /* what the receipts point to once the policy is released */
    void (*on_decided)(struct admission *admission);
    int64_t began_ns;
    bool is_paused;
    bool is_described; /* by a proxy, whose response Lifeguard never sees */
    bool asks_for_limits;
    bool owns_slots;
    bool has_queued;
    int64_t queued_since_us;
    bool awaits_slots;   /* some of its in_flight checks have had a cost of 0 so far */
    bool awaits_recheck; /* the upstream may ask for a hold while it is queued */
    bool owes_turns;     /* it has been held, which has cost it its turns under other rules */
    void (*on_rechecked)(struct admission *admission);
    struct store_call later_call; /* for those two decisions after the queue */
    size_t growing_bans;          /* whose length the store has yet to tell */
    bool is_settling;
    struct {
        struct buffer text; /* written while the policy is at hand; empty if it is not logged */
        size_t gap;         /* where a request's customer and status will go */
        bool has_customer;
    } log;
};

extern const struct request_error STORE_DOWN, PATH_ABOVE_ROOT;

/* Holds the engine's present policy. */
void admission_begin(struct admission *admission, struct engine *engine);

/*
 * Finds the rules that apply to the request, and the client that each counts. The next phase is
 * MATCHED, INVALID or NEEDS_BODY. The request must last until the admission is admitted or
 * finished.
 */
void admission_request_head(struct admission *admission, const struct request *request);
/* Makes a request INVALID for a reason of the door's. Call it before any decision. */
void admission_invalidate(struct admission *admission, struct request_error error);

/* In the phase NEEDS_BODY, the most that the door should read of it. */
size_t admission_max_body(const struct admission *admission);

/* Call it each time that more of the body has arrived. */
void admission_request_data(struct admission *admission, struct span body_so_far);

/* Call it once the request has its `body`. The next phase is MATCHED or INVALID. */
void admission_request_body(struct admission *admission);

void admission_begin_call(struct admission *admission, enum admission_kind kind);
/*
 * Adds a check that takes the rule's cost, and returns it for the caller to adjust. Its client is
 * what `clients` holds from `client_offset` to its end. `caller` is the customer whose calendar,
 * grants and usage these are, and may be NULL.
 */
struct check *admission_add_check(struct admission *admission, const struct rule *rule,
                                  struct allowance allowance, const struct caller *caller,
                                  size_t client_offset);
/* Takes the last check out of the call, and counts it in `unlimited_count`. */
void admission_set_aside_check(struct admission *admission);
/* Removes the call's checks from this index on. */
void admission_drop_checks(struct admission *admission, size_t first);

/* Instead of admission_request_head(): adds a peek at each limit that the caller may be shown. */
void admission_request_limits(struct admission *admission, const struct request *request);

/*
 * Returns true if it is decided already. Otherwise `on_decided` is called later, on this thread. In
 * the phase NEEDS_BODY nothing is spent, and that phase returns unless the request is refused.
 */
bool admission_decide(struct admission *admission, void (*on_decided)(struct admission *));
enum outcome admission_outcome(const struct admission *admission);

/*
 * Call it for an allowed request that the door will serve. The admission then owns the request's
 * in_flight slots, and lets go of the policy unless it has yet to take them. The next phase is
 * QUEUED, PAST_QUEUE or ADMITTED. If the queue is full, the request is refunded and the result is
 * the error to answer with.
 */
struct request_error admission_admit(struct admission *admission);
/* Call it at `queued_until_us`. The next phase is PAST_QUEUE or ADMITTED. */
void admission_leave_queue(struct admission *admission);
/*
 * For an admitted request that has waited somewhere else: sets `held_us`. It returns as
 * admission_decide() does.
 */
bool admission_find_hold(struct admission *admission, void (*on_decided)(struct admission *));

/* Call it at `renew_at_us`, to extend the leases of the request's slots. */
void admission_renew(struct admission *admission);

/* Settles `count_status` and its bans, a `cost_header` among the headers, and a Retry-After. */
void admission_response_head(struct admission *admission, int status, struct headers headers);
/* Whether the request holds a slot, or its response could change what it costs. */
bool admission_awaits_response(const struct admission *admission);

/* For an admitted request. Returns true if it has changed the body, so that the usage is stated. */
bool admission_ask_for_usage(struct admission *admission, struct buffer *body);

/* The next three are for an admission that has `metering`, from the response's head on. */
struct body_needs {
    int64_t read_on_us; /* how long to go on reading after the client has left */
    bool may_shorten;
};
struct body_needs admission_body_needs(const struct admission *admission);

/* Gives `out` what the client should get of the piece. */
void admission_response_data(struct admission *admission, struct span piece, struct body_sink out);

enum body_ending { BODY_ENDED, BODY_ABANDONED, BODY_BROKEN };
void admission_response_end(struct admission *admission, enum body_ending ending,
                            struct body_sink out);

/* Whether a header or trailer could still state what the request costs. */
bool admission_awaits_cost(const struct admission *admission);
void admission_response_trailer(struct admission *admission, struct header trailer);

/*
 * Returns true if a settlement has been started since the last call, and has not reached the store
 * yet. The door should then hold its output, or the client could try again before the store knows.
 */
static inline bool admission_take_settling(struct admission *admission) {
    bool is_settling = admission->is_settling;
    admission->is_settling = false;
    return is_settling;
}

/*
 * Releases the slots, emits the event, and makes the admission idle. `status` is that of the
 * response, or 0 if there was none. It does nothing if the admission is idle.
 */
void admission_finish(struct admission *admission, int status);

void admission_free(struct admission *admission);

static inline struct admission *admission_of_later_call(struct store_call *call) {
    return (void *)((char *)call - offsetof(struct admission, later_call));
}

/* Whether it is allowed so far, and will be decided again after the queue. */
static inline bool admission_is_provisional(const struct admission *admission) {
    return admission->awaits_slots || admission->awaits_recheck;
}

static inline size_t admission_receipt_count(const struct admission *admission) {
    return admission->call.count + admission->unlimited_count;
}

static inline struct span admission_client(const struct admission *admission, size_t index) {
    struct span clients = buffer_span(&admission->clients);
    return (struct span){clients.data + admission->receipts[index].client_offset,
                         admission->call.checks[index].client_size};
}

static inline const struct receipt *admission_receipt(const struct admission *admission,
                                                      const struct check *check) {
    return &admission->receipts[check - admission->call.checks];
}

/* When the check was decided. A quota's times are Unix times already. */
static inline int64_t admission_unix_time(const struct admission *admission,
                                          const struct check *check) {
    return check->verdict.at_us +
           (check->rate.algorithm == ALGORITHM_QUOTA ? 0 : admission->clock_offset_us);
}
