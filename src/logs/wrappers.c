#include "logs/wrappers.h"

#include <glib.h>

/* Before its tag, a syslog line may have a host and a facility. */
#define MAX_WORDS_BEFORE_TAG 2
#define LONGEST_CONTAINER_NAME 128

/* In the shape, 9 is a digit, a is a letter, and ? is anything. */
static bool begins_like(struct span text, struct span shape) {
    if (text.size < shape.size)
        return false;
    for (size_t i = 0; i < shape.size; i++)
        if (!(shape.data[i] == '9'   ? ascii_is_digit(text.data[i])
              : shape.data[i] == 'a' ? ascii_is_letter(text.data[i])
                                     : shape.data[i] == '?' || shape.data[i] == text.data[i]))
            return false;
    return true;
}

static bool cut_like(struct span *text, struct span shape) {
    bool fits = begins_like(*text, shape);
    if (fits)
        *text = span_after(*text, shape.size);
    return fits;
}

static bool cut_digits(struct span *text) {
    size_t size = text->size;
    while (cut_like(text, SPAN("9")))
        continue;
    return text->size < size;
}

static bool is_iso_time(struct span text) {
    return begins_like(text, SPAN("9999-99-99T99:99:99"));
}

/* "<14>", and before it the length of the message, if it came over TCP or from a drain. */
static bool cut_priority(struct span *line) {
    struct span rest = *line;
    if ((cut_digits(&rest) && !cut_like(&rest, SPAN(" "))) || !cut_like(&rest, SPAN("<")) ||
        !cut_digits(&rest) || !cut_like(&rest, SPAN(">")))
        return false;
    *line = rest;
    return true;
}

/* Elements such as [origin ip="192.0.2.1"], in whose values a backslash escapes. */
static void cut_structured_data(struct span *rest) {
    while (begins_like(*rest, SPAN("[a"))) {
        size_t at = 0;
        for (bool is_quoted = false; at < rest->size && (is_quoted || rest->data[at] != ']');
             at++) {
            is_quoted ^= rest->data[at] == '"';
            at += rest->data[at] == '\\';
        }
        *rest = span_after(*rest, MIN(at + 1, rest->size));
    }
}

/* RFC 5424: "1 TIME HOST APP PROCESS ID DATA". Heroku's drains leave out the DATA. */
static bool unwrap_modern_syslog(struct span rest, struct wrapped_line *wrapped) {
    if (!cut_like(&rest, SPAN("1 ")))
        return false;
    struct span time = span_cut(&rest, ' ');
    wrapped->time = is_iso_time(time) ? time : SPAN("");
    for (int i = 0; i < 4; i++)
        span_cut(&rest, ' ');
    if (!cut_like(&rest, SPAN("- ")))
        cut_structured_data(&rest);
    wrapped->line = rest;
    return true;
}

static bool is_host_or_tag(struct span word) {
    for (size_t i = 0; i < word.size; i++)
        if (!g_ascii_isalnum(word.data[i]) && !span_has(SPAN("-_.:/@()[]"), word.data[i]))
            return false;
    return true;
}

/* Cuts "HOST nginx[12]:". An IPv6 address may end in a colon too, but then in two. */
static bool cut_through_tag(struct span *line) {
    struct span rest = *line;
    for (int i = 0; i <= MAX_WORDS_BEFORE_TAG; i++) {
        struct span word = span_cut(&rest, ' ');
        if (!is_host_or_tag(word))
            return false;
        if (span_ends_nocase(word, SPAN(":")) && !span_ends_nocase(word, SPAN("::"))) {
            *line = rest;
            return true;
        }
    }
    return false;
}

/* RFC 3164: "Mar  1 12:00:00 HOST TAG:". Its time has no year. */
static bool unwrap_traditional_syslog(struct span rest, struct wrapped_line *wrapped) {
    if (!cut_like(&rest, SPAN("aaa ?9 99:99:99")))
        return false;
    span_cut(&rest, ' ');
    wrapped->line = rest;
    return cut_through_tag(&wrapped->line);
}

/* Kubernetes writes "TIME stdout F", rsyslog "TIME HOST TAG:", and `docker logs -t` only "TIME". */
static bool unwrap_timed(struct span rest, struct wrapped_line *wrapped) {
    if (!is_iso_time(rest))
        return false;
    wrapped->time = span_cut(&rest, ' ');
    if (cut_like(&rest, SPAN("stdout ")) || cut_like(&rest, SPAN("stderr ")))
        wrapped->is_partial = span_equal(span_cut(&rest, ' '), SPAN("P"));
    else
        wrapped->is_doubtful = !cut_through_tag(&rest);
    wrapped->line = rest;
    return true;
}

static void cut_colour(struct span *rest) {
    if (cut_like(rest, SPAN("\033[")))
        span_cut(rest, 'm');
}

/* Docker Compose writes "web-1  | ", perhaps in colour, and kubectl "[pod/web-1/nginx] ". */
static bool unwrap_container_name(struct span rest, struct wrapped_line *wrapped) {
    size_t size = span_find(span_first(rest, LONGEST_CONTAINER_NAME), ' ');
    bool is_pod = span_starts_nocase(rest, SPAN("[pod/"));
    rest = span_after(rest, size);
    while (cut_like(&rest, SPAN(" ")))
        continue;
    if (!is_pod && !cut_like(&rest, SPAN("|")))
        return false;
    cut_like(&rest, SPAN(" "));
    cut_colour(&rest);
    wrapped->line = rest;
    return true;
}

bool unwrap_line(struct span line, struct wrapped_line *wrapped) {
    *wrapped = (struct wrapped_line){.time = SPAN("")};
    bool has_priority = cut_priority(&line);
    if ((has_priority && unwrap_modern_syslog(line, wrapped)) ||
        unwrap_traditional_syslog(line, wrapped) || unwrap_timed(line, wrapped))
        return true;
    wrapped->line = line;
    return has_priority ||
           (line.size > 0 && *line.data != '{' && unwrap_container_name(line, wrapped));
}
