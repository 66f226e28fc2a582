/* Applies on_failure to the checks that Redis cannot answer. */
#include "stores/redis/private.h"

static enum on_failure on_failure_of(const struct check *check, enum part_result why) {
    return why == PART_OVERLOADED && check_asks_for_room(check) ? ON_FAILURE_CLOSED
                                                                : check->sharing.on_failure;
}

/* For `on_failure: open` and `closed`. */
static void decide_without_counter(struct check *check, bool is_open, int64_t now_us) {
    check->verdict = (struct verdict){.allowed = is_open,
                                      .unknown = true,
                                      .remaining = is_open ? check->rate.capacity : 0,
                                      .at_us = now_us};
}

static bool changed_a_quota(const struct check *check, bool request_passes) {
    bool has_spent = check->operation == OPERATION_TAKE && request_passes && check->verdict.allowed;
    return check->rate.algorithm == ALGORITHM_QUOTA &&
           (has_spent || check->operation == OPERATION_CHARGE ||
            check->operation == OPERATION_REFUND);
}

bool fallback_decide(struct fleet_store *store, struct check *checks, size_t count, bool may_pass,
                     enum part_result why) {
    struct memory_store *memory = store->fleet->memory;
    int64_t now_us = memory_store_now(memory);
    buffer_clear(&store->scratch);
    struct check *local =
        (struct check *)(void *)buffer_reserve(&store->scratch, count * sizeof *checks);
    size_t local_count = 0;
    for (struct check *check = checks; check < checks + count; check++) {
        if (on_failure_of(check, why) == ON_FAILURE_LOCAL) {
            local[local_count++] = *check;
        } else {
            decide_without_counter(check, on_failure_of(check, why) == ON_FAILURE_OPEN, now_us);
            may_pass &= check->verdict.allowed || check->shadow;
        }
    }
    (may_pass ? lg_table_run : lg_table_run_refused)(memory->table, local, local_count, now_us);
    for (size_t i = 0; i < local_count; i++)
        may_pass &= local[i].verdict.allowed || local[i].shadow;
    for (struct check *check = checks; check < checks + count; check++) {
        if (on_failure_of(check, why) != ON_FAILURE_LOCAL)
            continue;
        check->verdict = (local++)->verdict;
        /* A lease that this node does not know may well be in Redis. */
        if (check->operation == OPERATION_RENEW) {
            check->verdict.allowed = true;
            check->verdict.retry_after_us = 0;
        }
        /* Journal only what Redis certainly did not run, so that nothing is charged twice. */
        check->verdict.is_local = why == PART_MAY_HAVE_RUN || !changed_a_quota(check, may_pass) ||
                                  !journal_add(store, check);
    }
    return may_pass;
}
