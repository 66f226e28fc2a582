#include "config/units.h"

#include <inttypes.h>

#include "lifeguard.h"

/* A bare k, m or g is binary, as in nginx. */
static const struct {
    uint64_t bytes;
    const char *names[4];
} SIZE_UNITS[] = {
    {1, {"", "b", "bytes"}},
    {UINT64_C(1) << 10, {"kib", "ki", "k"}},
    {UINT64_C(1) << 20, {"mib", "mi", "m"}},
    {UINT64_C(1) << 30, {"gib", "gi", "g"}},
    {UINT64_C(1) << 40, {"tib", "ti", "t"}},
    {1000, {"kb"}},
    {1000000, {"mb"}},
    {1000000000, {"gb"}},
};

char *plain_spelling(const char *text) {
    g_autofree char *normal = g_utf8_normalize(text, -1, G_NORMALIZE_NFKC);
    return g_strstrip(g_ascii_strdown(normal ? normal : text, -1));
}

uint64_t read_number(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                     uint64_t fallback) {
    const char *text = read_scratch_text(reader, node);
    if (!text)
        return fallback;
    g_autofree char *plain = plain_spelling(text);
    struct span rest = span_of(plain);
    uint64_t number;
    if (scan_number(&rest, &number) && rest.size == 0 && number >= least && number <= most)
        return number;
    reader_fail(reader, node, "expected a whole number from %s to %s, but found '%.80s'",
                number_phrase(least).text, number_phrase(most).text, text);
    return fallback;
}

void warn_of_capital_m(struct reader *reader, const struct node *node, const char *text) {
    if (ends_in_capital_m(span_of(text)))
        reader_warn(reader, node,
                    "the M in '%.80s' means minutes, not months; write m for minutes, or 30d",
                    text);
}

int64_t read_duration(struct reader *reader, const struct node *node, int64_t fallback_us) {
    const char *text = read_scratch_text(reader, node);
    if (!text)
        return fallback_us;
    g_autofree char *plain = plain_spelling(text);
    warn_of_capital_m(reader, node, text);
    int64_t duration_us;
    if (!parse_duration(span_of(plain), true, &duration_us))
        reader_fail(reader, node,
                    "'%.80s' is not a duration; write a whole number and a unit, such as 250ms, "
                    "30s, 15m, 2h or 1d",
                    text);
    else if (duration_us == 0 || duration_us > LG_MAX_PERIOD)
        reader_fail(reader, node, "a duration must be from 1 ms to 366 days");
    else
        return duration_us;
    return fallback_us;
}

uint64_t read_size(struct reader *reader, const struct node *node, uint64_t least, uint64_t most,
                   uint64_t fallback) {
    const char *text = read_scratch_text(reader, node);
    if (!text)
        return fallback;
    g_autofree char *plain = plain_spelling(text);
    struct span rest = span_of(plain);
    uint64_t number;
    bool has_number = scan_number(&rest, &number);
    for (size_t i = 0; has_number && i < G_N_ELEMENTS(SIZE_UNITS); i++) {
        uint64_t bytes = saturating_product(number, SIZE_UNITS[i].bytes);
        if (span_is_among(span_trim(rest), SIZE_UNITS[i].names) && bytes >= least && bytes <= most)
            return bytes;
    }
    g_autofree char *low = g_format_size_full(least, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *high = g_format_size_full(most, G_FORMAT_SIZE_IEC_UNITS);
    reader_fail(reader, node,
                "expected a whole number and a unit, such as 256MiB, from %s to %s, but found "
                "'%.80s'",
                low, high, text);
    return fallback;
}

struct phrase number_phrase(uint64_t number) {
    char digits[24];
    int count = g_snprintf(digits, sizeof digits, "%" PRIu64, number);
    struct phrase phrase = {0};
    for (int from = 0, to = 0; from < count; from++) {
        if (from > 0 && (count - from) % 3 == 0)
            phrase.text[to++] = ',';
        phrase.text[to++] = digits[from];
    }
    return phrase;
}

static size_t largest_whole_unit(int64_t duration_us) {
    size_t unit = 0;
    while (unit + 1 < TIME_UNIT_COUNT && duration_us % TIME_UNITS[unit].microseconds != 0)
        unit++;
    return unit;
}

struct phrase duration_phrase(int64_t duration_us) {
    size_t unit = largest_whole_unit(duration_us);
    int64_t size = TIME_UNITS[unit].microseconds;
    uint64_t number = (uint64_t)(duration_us / size) + (duration_us % size > 0);
    struct phrase phrase;
    g_snprintf(phrase.text, sizeof phrase.text, "%s %s", number_phrase(number).text,
               TIME_UNITS[unit].names[number != 1]);
    return phrase;
}

struct phrase period_phrase(int64_t duration_us) {
    struct phrase phrase = duration_phrase(duration_us);
    if (g_str_has_prefix(phrase.text, "1 "))
        memmove(phrase.text, phrase.text + 2, sizeof phrase.text - 2);
    return phrase;
}
