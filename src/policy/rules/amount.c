#include "policy/rules/amount.h"

#include "config/money.h"

static bool parse_calendar_unit(struct span text, enum calendar_unit *unit) {
    static const char *const SPELLINGS[][6] = {
        [CALENDAR_DAY] = {"day", "days", "d"},
        [CALENDAR_WEEK] = {"week", "weeks", "w", "wk"},
        [CALENDAR_MONTH] = {"month", "months", "mo"},
        [CALENDAR_YEAR] = {"year", "years", "y", "yr"},
    };
    skip_word(&text, WORDS("1"));
    for (*unit = CALENDAR_DAY; *unit <= CALENDAR_YEAR; ++*unit)
        if (g_strv_contains(SPELLINGS[*unit], text.data))
            return true;
    return false;
}

/* A parser takes text that ends in NUL. It returns an error message, or NULL on success. */
typedef const char *parser(struct span text, struct amount *amount);

static const char *parse_limit(struct span text, struct amount *amount) {
    if (!scan_count(&text, &amount->count))
        return "is not a limit; write a whole number and a period, such as 100/minute or 5/15m";
    if (parse_duration(text, false, &amount->period_us))
        return NULL;
    if (parse_calendar_unit(text, &amount->unit))
        return "has a period that varies in length; use 'quota' for calendar months and years, "
               "or a number of days, such as 30d";
    return "has an unknown period; write one whole number and one of the units ms, s, m, h, d "
           "and w, such as 100/minute or 5/15m";
}

static const char *parse_quota(struct span text, struct amount *amount) {
    if (!scan_count(&text, &amount->count) || !parse_calendar_unit(text, &amount->unit))
        return "is not a quota; write a whole number per day, week, month or year, such as "
               "1000/day, or use 'limit' for other periods";
    amount->period_us = calendar_nominal_period(amount->unit);
    return NULL;
}

static const char *parse_in_flight(struct span text, struct amount *amount) {
    return scan_number(&text, &amount->count) && text.size == 0
               ? NULL
               : "is not a whole number of requests in flight";
}

/* Turns "0.50 USD/hour" into the count "500000/hour". Returns NULL after reporting an error. */
static char *in_millionths(struct reader *reader, const struct node *node, struct span text) {
    uint64_t millionths;
    return scan_money(reader, node, &text, true, &millionths)
               ? g_strdup_printf("%" G_GUINT64_FORMAT " %.*s", millionths, SPAN_ARGS(text))
               : NULL;
}

static bool read_amount(struct reader *reader, const struct node *node, parser *parse,
                        struct amount *amount) {
    *amount = (struct amount){0};
    const char *text = read_scratch_text(reader, node);
    if (!text)
        return false;
    g_autofree char *normal = g_utf8_normalize(text, -1, G_NORMALIZE_NFKC);
    struct span written = span_trim(span_of(normal ?: ""));
    amount->is_money = parse != parse_in_flight && looks_like_money(written);
    g_autofree char *count =
        amount->is_money ? in_millionths(reader, node, written) : g_strdup(text);
    if (!count)
        return false;
    g_autofree char *plain = plain_spelling(count);
    amount->unlimited = strcmp(plain, "unlimited") == 0;
    const char *problem = amount->unlimited ? NULL : parse(span_of(plain), amount);
    if (problem)
        reader_fail(reader, node, "'%.80s' %s", text, problem);
    else
        warn_of_capital_m(reader, node, text);
    return !problem;
}

bool amount_read_limit(struct reader *reader, const struct node *node, struct amount *amount) {
    return read_amount(reader, node, parse_limit, amount);
}

bool amount_read_quota(struct reader *reader, const struct node *node, struct amount *amount) {
    return read_amount(reader, node, parse_quota, amount);
}

bool amount_read_in_flight(struct reader *reader, const struct node *node, struct amount *amount) {
    return read_amount(reader, node, parse_in_flight, amount);
}
