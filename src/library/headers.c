/* lg_headers(). The tests hold it to what doors/common/rate_headers.c sends for the gateway. */
#include "library/handles.h"
#include "stores/file/store.h"
#include "stores/memory/store.h"
#include "text/span.h"

#define ALL_STYLES (LG_HEADERS_X_RATELIMIT | LG_HEADERS_IETF_10 | LG_HEADERS_IETF_06)

struct header_text {
    char *data;
    size_t room, size;
};

struct shown_limits {
    const lg_limit *const *limits;
    const char *decisions;
    size_t count, stride;
};

static void add_text(struct header_text *out, struct span text) {
    if (out->size + text.size < out->room)
        memcpy(out->data + out->size, text.data, text.size);
    out->size += text.size;
}

static void add_number(struct header_text *out, const char *before, uint64_t number) {
    char digits[MAX_DIGITS];
    add_text(out, span_of(before));
    add_text(out, number_to_span(number, digits));
}

static void add_line(struct header_text *out, const char *name, uint64_t number) {
    add_number(out, name, number);
    add_text(out, SPAN("\r\n"));
}

static lg_decision decision_at(struct shown_limits shown, size_t index) {
    lg_decision decision;
    lg_struct_write(&decision, sizeof decision, shown.decisions + index * shown.stride,
                    shown.stride);
    return decision;
}

static size_t find_most_pressing(struct shown_limits shown) {
    struct check checks[2];
    size_t found = 0;
    for (size_t i = 0; i < shown.count; i++) {
        lg_decision decision = decision_at(shown, i);
        checks[1] = (struct check){.rate = shown.limits[i]->rate,
                                   .verdict = {.allowed = decision.allowed,
                                               .remaining = decision.remaining,
                                               .retry_after_us = decision.retry_after_us}};
        if (i == 0 || lg_check_matters_more(&checks[1], &checks[0])) {
            checks[0] = checks[1];
            found = i;
        }
    }
    return found;
}

/* The system's clock may have been adjusted since the store's clock started at Unix time. */
static int64_t unix_time_of(const lg_store *store, const lg_decision *decision) {
    if (decision->is_from_redis || store->config.clock)
        return decision->at_us;
    struct store_call now = {.time_us = store->file ? steady_clock_now(store->file->clock)
                                                    : memory_store_now(store->memory)};
    return decision->at_us + store->counters->clock_offset(store->counters, &now);
}

static void add_window(struct header_text *out, const lg_limit *limit) {
    if (!limit_has_slots(limit) && limit->rate.period_us % LG_SECOND == 0)
        add_number(out, ";w=", whole_seconds(limit->rate.period_us));
}

static void add_list_item(struct header_text *out, struct shown_limits shown, size_t index) {
    add_text(out, index > 0 ? SPAN(", \"") : SPAN("\""));
    add_text(out, span_of(shown.limits[index]->header_name));
    add_text(out, SPAN("\""));
}

static void add_draft_10(struct header_text *out, struct shown_limits shown) {
    add_text(out, SPAN("RateLimit-Policy: "));
    for (size_t i = 0; i < shown.count; i++) {
        add_list_item(out, shown, i);
        add_number(out, ";q=", shown.limits[i]->rate.count);
        add_window(out, shown.limits[i]);
        if (limit_has_slots(shown.limits[i]))
            add_text(out, SPAN(";qu=\"concurrent-requests\""));
    }
    add_text(out, SPAN("\r\nRateLimit: "));
    for (size_t i = 0; i < shown.count; i++) {
        lg_decision decision = decision_at(shown, i);
        int64_t wait_us = decision.allowed ? decision.refill_after_us : decision.retry_after_us;
        add_list_item(out, shown, i);
        add_number(out, ";r=", decision.remaining);
        if (wait_us != LG_NEVER)
            add_number(out, ";t=", whole_seconds(wait_us));
    }
    add_text(out, SPAN("\r\n"));
}

static void add_draft_06(struct header_text *out, const lg_limit *limit,
                         const lg_decision *decision) {
    bool may_retry = !decision->allowed && decision->retry_after_us != LG_NEVER;
    add_line(out, "RateLimit-Limit: ", decision->capacity);
    add_line(out, "RateLimit-Remaining: ", decision->remaining);
    add_line(out, "RateLimit-Reset: ",
             whole_seconds(may_retry ? decision->retry_after_us : decision->reset_after_us));
    add_number(out, "RateLimit-Policy: ", limit->rate.count);
    add_window(out, limit);
    add_text(out, SPAN("\r\n"));
}

static void add_headers(struct header_text *out, struct shown_limits shown, unsigned styles) {
    size_t index = find_most_pressing(shown);
    const lg_limit *limit = shown.limits[index];
    lg_decision decision = decision_at(shown, index);
    if (!decision.allowed && decision.retry_after_us != LG_NEVER)
        add_line(out, "Retry-After: ", whole_seconds(decision.retry_after_us));
    if (styles & LG_HEADERS_X_RATELIMIT) {
        add_line(out, "X-RateLimit-Limit: ", decision.capacity);
        add_line(out, "X-RateLimit-Remaining: ", decision.remaining);
        add_line(out, "X-RateLimit-Reset: ",
                 whole_seconds(unix_time_of(limit->store, &decision) + decision.reset_after_us));
    }
    if (styles & LG_HEADERS_IETF_10)
        add_draft_10(out, shown);
    if (styles & LG_HEADERS_IETF_06)
        add_draft_06(out, limit, &decision);
}

lg_status lg_headers(const lg_limit *const *limits, const lg_decision *decisions, size_t count,
                     size_t stride, unsigned styles, char *text, size_t room) {
    if (!limits || !decisions || !text)
        return LG_ERROR_ARGUMENT;
    if (count == 0 || count > LG_MAX_CHECKS)
        return LG_ERROR_CHECKS;
    for (size_t i = 0; i < count; i++)
        if (!limits[i])
            return LG_ERROR_ARGUMENT;
    if (!struct_size_is_valid(stride, FIRST_DECISION_SIZE))
        return LG_ERROR_SIZE;
    if (styles & ~(unsigned)ALL_STYLES ||
        (styles & LG_HEADERS_IETF_10 && styles & LG_HEADERS_IETF_06))
        return LG_ERROR_STYLES;
    struct header_text out = {text, room, 0};
    add_headers(&out, (struct shown_limits){limits, (const char *)decisions, count, stride},
                styles);
    if (room > 0)
        text[out.size < room ? out.size : 0] = '\0';
    return out.size < room ? LG_OK : LG_ERROR_ROOM;
}
