/* Validates a caller's checks, turns them into the store's, and their verdicts into decisions. */
#pragma once

#include "library/handles.h"
#include "text/client_part.h"

#define DEFAULT_IPV6_PREFIX 64

/* A request as the store gets it. */
struct translated_request {
    lg_store *store;
    struct store_call call;
    struct check checks[LG_MAX_CHECKS];
    char addresses[LG_MAX_CHECKS][ADDRESS_PART_SIZE];
    uint64_t lease;
    bool is_from_redis;
};

/* If the caller gave no clock, this leaves the time unset, and the store reads its own clock. */
lg_status lg_read_callers_clock(const lg_store *store, struct store_call *call);

lg_status lg_validate_check(const lg_check *given);
lg_status lg_validate_decision(const lg_decision *decision);
/* `each` may be NULL. */
lg_status lg_validate_results(const lg_decision *decision, const lg_decision *each, size_t stride);
/* Validates every item before any is run, so that a call that fails has changed nothing. */
lg_status lg_validate_array(const lg_check *items, size_t count, size_t stride);

/*
 * The items may come from a newer header and be larger. lg_validate_array() ensures that their
 * extra fields are zero, so they can be read in place.
 */
static inline const lg_check *array_item(const lg_check *items, size_t stride, size_t index) {
    _Static_assert(sizeof(lg_check) == FIRST_CHECK_SIZE, "a shorter item must then be copied");
    return (const lg_check *)((const char *)items + index * stride);
}

/* Makes it a take. If `address` is not NULL, a key that is an address is stored there. */
void lg_translate_check(const lg_check *given, struct check *check, char *address);

lg_status lg_translate_request(const lg_request *request, struct translated_request *translated);

/* Writes the verdict into the caller's lg_decision, which may be of an older or newer version. */
void lg_report_check(const struct check *check, size_t index, void *theirs, size_t their_size);

void lg_report_request(const struct translated_request *translated, lg_decision *decision,
                       lg_decision *each, size_t each_stride);

/* lg_run() for one check. `decision` may be NULL. */
lg_status lg_run_single(lg_operation operation, lg_check check, int64_t time_us, uint64_t lease,
                        lg_decision *decision);
