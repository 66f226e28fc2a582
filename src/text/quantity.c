#include "text/quantity.h"

#include "lifeguard.h"

const struct time_unit TIME_UNITS[TIME_UNIT_COUNT] = {
    {7 * LG_DAY, {"week", "weeks", "w", "wk", "wks"}},
    {LG_DAY, {"day", "days", "d"}},
    {LG_HOUR, {"hour", "hours", "h", "hr", "hrs"}},
    {LG_MINUTE, {"minute", "minutes", "m", "min", "mins"}},
    {LG_SECOND, {"second", "seconds", "s", "sec", "secs"}},
    {LG_MILLISECOND, {"millisecond", "milliseconds", "ms", "msec", "msecs"}},
};

bool span_is_among(struct span word, const char *const *names) {
    for (; *names; names++)
        if (span_equal_nocase(word, span_of(*names)))
            return true;
    return false;
}

static size_t count_digits(struct span text) {
    size_t count = 0;
    while (count < text.size && ascii_is_digit(text.data[count]))
        count++;
    return count;
}

uint64_t saturating_product(uint64_t a, uint64_t b) {
    uint64_t result;
    return !__builtin_mul_overflow(a, b, &result) && result < INT64_MAX ? result : INT64_MAX;
}

bool scan_number(struct span *text, uint64_t *number) {
    size_t digits = count_digits(*text);
    bool found = digits > 0;
    bool may_have_commas = found && digits <= 3 && text->data[0] != '0';
    *number = 0;
    while (digits > 0) {
        for (size_t i = 0; i < digits; i++)
            *number = saturating_product(*number, 10) + (uint64_t)(text->data[i] - '0');
        *text = span_after(*text, digits);
        digits = text->size > 0 ? count_digits(span_after(*text, 1)) : 0;
        /* A comma must separate thousands, since 1,5 means one and a half in many countries. */
        if (digits == 0 ||
            !(text->data[0] == '_' || (text->data[0] == ',' && digits == 3 && may_have_commas)))
            break;
        *text = span_after(*text, 1);
    }
    return found;
}

bool parse_duration(struct span text, bool needs_number, int64_t *duration_us) {
    uint64_t number;
    text = span_trim(text);
    if (!scan_number(&text, &number)) {
        if (needs_number)
            return false;
        number = 1;
    }
    for (size_t i = 0; i < TIME_UNIT_COUNT; i++) {
        if (span_is_among(span_trim(text), TIME_UNITS[i].names)) {
            *duration_us =
                (int64_t)saturating_product(number, (uint64_t)TIME_UNITS[i].microseconds);
            return true;
        }
    }
    return false;
}

bool skip_word(struct span *text, const char *const *words) {
    for (; *words; words++) {
        if (span_starts_nocase(*text, span_of(*words))) {
            *text = span_trim(span_after(*text, strlen(*words)));
            return true;
        }
    }
    return false;
}

bool scan_count(struct span *text, uint64_t *count) {
    if (!scan_number(text, count))
        return false;
    *text = span_trim(*text);
    skip_word(text, (const char *[]){"requests", "request", "reqs", "req", "r", NULL});
    return skip_word(text, (const char *[]){"/", "per", NULL});
}

bool ends_in_capital_m(struct span text) {
    text = span_trim(text);
    return text.size > 1 && text.data[text.size - 1] == 'M' &&
           !ascii_is_letter(text.data[text.size - 2]);
}
