/*
 * Parses the time formats that logs use. The date and minute would be most of a line's cost. Most
 * lines have the same minute as the one before, so the parser caches the result.
 */
#include <time.h>

#include "logs/readers.h"

#define COMMON_MINUTE_SIZE (sizeof "29/Jan/2025:00:00" - 1)
#define ISO_MINUTE_SIZE (sizeof "2025-01-29T00:00" - 1)
#define YEAR_2200 (7258118400 * LG_SECOND)

/* The text is the minute, and then the zone. */
typedef bool minute_reader(const char *text, int64_t *time_us);

static bool set_time(struct parser *parser, int64_t time_us) {
    bool is_valid = time_us >= 0 && time_us < YEAR_2200;
    if (is_valid)
        parser->entry.time_us = time_us;
    return is_valid;
}

static bool time_of_parts(struct tm parts, int64_t *time_us) {
    long offset = parts.tm_gmtoff;
    if (!g_date_valid_dmy((GDateDay)parts.tm_mday, parts.tm_mon + 1,
                          (GDateYear)(parts.tm_year + 1900)))
        return false;
    *time_us = (timegm(&parts) - offset) * LG_SECOND;
    return true;
}

bool parser_set_time_parts(struct parser *parser, struct tm parts) {
    int64_t time_us;
    return time_of_parts(parts, &time_us) && set_time(parser, time_us);
}

static bool read_common_minute(const char *text, int64_t *time_us) {
    struct tm parts = {0};
    const char *end =
        strptime(text, text[COMMON_MINUTE_SIZE] ? "%d/%b/%Y:%H:%M %z" : "%d/%b/%Y:%H:%M", &parts);
    return end && !*end && time_of_parts(parts, time_us);
}

static bool read_iso_minute(const char *text, int64_t *time_us) {
    struct span zone = span_trim(span_of(text + ISO_MINUTE_SIZE));
    g_autofree char *whole =
        g_strdup_printf("%.*s:00%.*s", (int)ISO_MINUTE_SIZE, text,
                        span_equal(zone, SPAN("UTC")) ? 0 : (int)zone.size, zone.data);
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, utc);
    if (time)
        *time_us = g_date_time_to_unix(time) * LG_SECOND;
    return time;
}

int64_t cut_fraction_us(struct span *text) {
    int64_t fraction_us = 0;
    for (int64_t unit = LG_SECOND / 10; text->size > 0 && ascii_is_digit(*text->data); unit /= 10) {
        fraction_us += (*text->data - '0') * unit;
        *text = span_after(*text, 1);
    }
    return fraction_us;
}

/* The text is a minute of this size, and then ":SS", an optional fraction and the zone. */
static bool read_time(struct parser *parser, struct span text, size_t minute_size,
                      struct cached_minute *cached, minute_reader *read_minute) {
    uint64_t seconds;
    if (text.size < minute_size + 3 || text.data[minute_size] != ':' ||
        !span_to_number(span_first(span_after(text, minute_size + 1), 2), 99, &seconds) ||
        seconds > 60)
        return false;
    int64_t within_us = (int64_t)seconds * LG_SECOND;
    struct span zone = span_after(text, minute_size + 3);
    if (starts_with(zone, '.') || starts_with(zone, ',')) {
        zone = span_after(zone, 1);
        within_us += cut_fraction_us(&zone);
    }
    char minute[sizeof cached->text] = {0};
    if (minute_size + zone.size >= sizeof minute || text.data[0] == '\0')
        return false;
    memcpy(minute, text.data, minute_size);
    memcpy(minute + minute_size, zone.data, zone.size);
    if (memcmp(minute, cached->text, sizeof minute) != 0) {
        if (!read_minute(minute, &cached->time_us))
            return false;
        memcpy(cached->text, minute, sizeof minute);
    }
    return set_time(parser, cached->time_us + within_us);
}

bool parser_set_common_time(struct parser *parser, struct span text) {
    return read_time(parser, text, COMMON_MINUTE_SIZE, &parser->common_minute, read_common_minute);
}

bool parser_set_iso_time(struct parser *parser, struct span text) {
    return read_time(parser, text, ISO_MINUTE_SIZE, &parser->iso_minute, read_iso_minute);
}

/* The number's size tells its unit. */
static bool set_unix_time(struct parser *parser, struct span text) {
    char copy[32] = {0};
    if (text.size == 0 || text.size >= sizeof copy)
        return false;
    char *end;
    double number = g_ascii_strtod(memcpy(copy, text.data, text.size), &end);
    double time_us = number * (number < 1e11   ? 1e6
                               : number < 1e14 ? 1e3
                               : number < 1e17 ? 1
                                               : 1e-3);
    return end == copy + text.size && time_us >= 0 && time_us < (double)YEAR_2200 &&
           set_time(parser, (int64_t)(time_us + 0.5));
}

bool parser_set_any_time(struct parser *parser, struct span text) {
    return parser_set_iso_time(parser, text) || parser_set_common_time(parser, text) ||
           set_unix_time(parser, text);
}
