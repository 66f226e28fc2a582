/* Finds a named value in headers, cookies and forms, in each way that frameworks read them. */
#include "policy/request/path.h"

#include "policy/request/value.h"
#include <glib.h>

#define BLANKS SPAN(" \t")
/* Python splits a Cookie header at white space, and RFC 2965 did at commas. */
#define OTHER_COOKIE_SEPARATORS SPAN(", \t")
/* Old versions of Go, Python and Rack split a form at semicolons. */
#define OTHER_FORM_SEPARATORS SPAN(";")

/* Like span_cut(), with any of several separators. */
static struct span cut_at_any(struct span *rest, struct span separators) {
    size_t size = 0;
    while (size < rest->size && !span_has(separators, rest->data[size]))
        size++;
    struct span item = span_first(*rest, size);
    *rest = span_after(*rest, size + (size < rest->size));
    return item;
}

/* Whether a server that also splits at these separators would find a further pair in this one. */
static bool hides_a_pair(struct span pair, struct span separators) {
    for (size_t i = 0; i < separators.size; i++)
        if (span_has(span_after(pair, span_find(pair, separators.data[i])), '='))
            return true;
    return false;
}

void value_from_header(struct value *value, struct headers headers, struct span name) {
    for (size_t i = 0; i < headers.count; i++)
        if (header_names_alike(headers.items[i].name, name))
            value_record(value, headers.items[i].value);
}

static void record_word(struct value *value, struct span word) {
    buffer_add(&value->candidate, word);
    value_record_alternative(value);
}

/* Many applications take the second or the last word, whatever the scheme is. */
static void record_credential_words(struct value *value, struct span rest) {
    struct span last = cut_at_any(&rest, BLANKS);
    for (size_t count = 1; (rest = span_trim(rest)).size > 0; count++) {
        last = cut_at_any(&rest, BLANKS);
        if (count == 1)
            record_word(value, last);
    }
    record_word(value, last);
}

void value_from_bearer(struct value *value, struct headers headers) {
    for (size_t i = 0; i < headers.count; i++) {
        if (!span_equal_nocase(headers.items[i].name, SPAN("Authorization")))
            continue;
        struct span token = bearer_token(headers.items[i].value);
        value_record(value, token);
        if (token.size == 0 || span_has(token, ' ') || span_has(token, '\t'))
            record_credential_words(value, headers.items[i].value);
    }
}

/*
 * Decoders differ in what they forgive, so this forgives all of it: missing padding, the URL-safe
 * alphabet and stray characters. A name that is not UTF-8 is read as Latin-1, as Django reads it.
 */
static void add_basic_user(struct buffer *out, struct span encoded) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *c = encoded.data; c < encoded.data + encoded.size; c++)
        if (g_ascii_isalnum(*c) || *c == '+' || *c == '/' || *c == '-' || *c == '_')
            g_string_append_c(text, *c == '-' ? '+' : *c == '_' ? '/' : *c);
    while (text->len % 4 != 0)
        g_string_append_c(text, '=');
    size_t size;
    g_autofree char *decoded = (char *)g_base64_decode(text->str, &size);
    struct span user = span_before((struct span){decoded, size}, ':');
    if (g_utf8_validate_len(user.data, user.size, NULL)) {
        buffer_add(out, user);
        return;
    }
    for (size_t i = 0; i < user.size; i++) {
        char bytes[6];
        int count = g_unichar_to_utf8((unsigned char)user.data[i], bytes);
        buffer_add(out, (struct span){bytes, (size_t)count});
    }
}

void value_from_basic_user(struct value *value, struct headers headers) {
    for (size_t i = 0; i < headers.count; i++) {
        struct span credentials = headers.items[i].value;
        if (!span_equal_nocase(headers.items[i].name, SPAN("Authorization")))
            continue;
        if (span_equal_nocase(cut_at_any(&credentials, BLANKS), SPAN("Basic")))
            add_basic_user(&value->candidate, credentials);
        value_record_candidate(value);
    }
}

static bool is_octal_escape(struct span text) {
    return text.size >= 4 && text.data[1] >= '0' && text.data[1] <= '3' &&
           (text.data[2] & ~7) == '0' && (text.data[3] & ~7) == '0';
}

/* Decodes what stands between a cookie's quotes, where Python reads \141 and \a as "a". */
static void add_unquoted(struct buffer *out, struct span text) {
    while (text.size > 0) {
        struct span plain = span_before(text, '\\');
        add_percent_decoded(out, plain, false);
        text = span_after(text, plain.size);
        if (is_octal_escape(text)) {
            buffer_add_char(out, (char)((text.data[1] & 3) << 6 | (text.data[2] & 7) << 3 |
                                        (text.data[3] & 7)));
            text = span_after(text, 4);
        } else if (text.size > 0) {
            buffer_add_char(out, text.data[text.size > 1]);
            text = span_after(text, MIN(text.size, 2));
        }
    }
}

/* ASP.NET ignores the case of a cookie's name, and some versions of PHP and Rack decode it. */
static void read_cookie(struct value *value, struct span pair, struct span name) {
    struct span sent = span_trim(span_cut(&pair, '='));
    bool is_wanted = span_equal_nocase(sent, name);
    if (!is_wanted && span_has(sent, '%')) {
        add_percent_decoded(&value->candidate, sent, false);
        is_wanted = span_equal_nocase(buffer_span(&value->candidate), name);
        buffer_clear(&value->candidate);
    }
    if (!is_wanted)
        return;
    struct span text = span_trim(pair);
    if (text.size >= 2 && text.data[0] == '"' && text.data[text.size - 1] == '"')
        add_unquoted(&value->candidate, (struct span){text.data + 1, text.size - 2});
    else
        add_percent_decoded(&value->candidate, text, false);
    value_record_alternative(value);
}

void value_from_cookie(struct value *value, struct headers headers, struct span name) {
    for (size_t i = 0; i < headers.count; i++) {
        if (!span_equal_nocase(headers.items[i].name, SPAN("Cookie")))
            continue;
        for (struct span rest = headers.items[i].value; rest.size > 0;) {
            struct span pair = span_trim(span_cut(&rest, ';'));
            read_cookie(value, pair, name);
            if (hides_a_pair(pair, OTHER_COOKIE_SEPARATORS))
                while (pair.size > 0)
                    read_cookie(value, cut_at_any(&pair, OTHER_COOKIE_SEPARATORS), name);
        }
    }
}

static char as_in_php(char c) {
    return (char)(c == '.' || c == ' ' || c == '[' ? '_' : ascii_lower(c));
}

/*
 * Whether some framework reads `sent` as `name`. PHP drops leading spaces, stops at a NUL and turns
 * punctuation into underscores. Rack and Node's qs accept [name], name[] and name[0].
 */
static bool is_lookalike(struct span sent, struct span name) {
    sent = span_trim(span_before(sent, '\0'));
    if (span_ends_nocase(sent, SPAN("[]")) || span_ends_nocase(sent, SPAN("[0]")))
        sent.size -= sent.data[sent.size - 2] == '0' ? 3 : 2;
    if (span_starts_nocase(sent, SPAN("[")))
        sent = span_before(span_after(sent, 1), ']');
    for (size_t i = 0; sent.size == name.size && i < name.size; i++)
        if (as_in_php(sent.data[i]) != as_in_php(name.data[i]))
            return false;
    return sent.size == name.size;
}

/* A form writes the nested field session.email as session[email]. */
static bool is_bracketed(struct span sent, struct span name) {
    size_t matched = 0;
    for (const char *c = sent.data; c < sent.data + sent.size; c++) {
        if (*c == ']' || (*c == '[' && (c == sent.data || matched == name.size)))
            continue;
        if (matched == name.size || as_in_php(*c) != as_in_php(name.data[matched++]))
            return false;
    }
    return matched == name.size;
}

/* It ignores the case of the name, because some frameworks do. */
enum name_fit form_name_fit(struct span sent, struct span name) {
    if (span_equal_nocase(sent, name))
        return NAME_FITS;
    return is_lookalike(sent, name) || (span_has(name, '.') && is_bracketed(sent, name))
               ? NAME_LOOKS_ALIKE
               : NAME_DIFFERS;
}

static void read_field(struct value *value, struct span pair, struct span name,
                       bool is_alternative) {
    add_percent_decoded(&value->candidate, span_cut(&pair, '='), true);
    enum name_fit fit = form_name_fit(buffer_span(&value->candidate), name);
    buffer_clear(&value->candidate);
    if (fit == NAME_DIFFERS)
        return;
    add_percent_decoded(&value->candidate, pair, true);
    if (fit == NAME_FITS && !is_alternative)
        value_record_candidate(value);
    else
        value_record_alternative(value);
}

static void read_form(struct value *value, struct span form, struct span name,
                      bool is_alternative) {
    while (form.size > 0) {
        struct span pair = span_cut(&form, '&');
        read_field(value, pair, name, is_alternative);
        if (hides_a_pair(pair, OTHER_FORM_SEPARATORS))
            while (pair.size > 0)
                read_field(value, cut_at_any(&pair, OTHER_FORM_SEPARATORS), name, true);
    }
}

void value_from_form(struct value *value, struct span form, struct span name) {
    read_form(value, form, name, false);
}

static void read_target(struct value *value, struct span target, struct span name,
                        bool is_alternative) {
    span_cut(&target, '?');
    read_form(value, span_before(target, '#'), name, is_alternative);
    /* Clients do not send a fragment, so some servers take a # for part of the query. */
    if (span_has(target, '#'))
        read_form(value, target, name, true);
}

static void read_query(struct value *value, const struct request *request, struct span name,
                       bool is_alternative) {
    read_target(value, request->target, name, is_alternative);
    for (size_t i = 0; request->others && i < request->others->target_count; i++)
        read_target(value, request->others->targets[i], name, true);
}

void value_from_query(struct value *value, const struct request *request, struct span name) {
    read_query(value, request, name, false);
}

void alternatives_from_query(struct value *value, const struct request *request, struct span name) {
    read_query(value, request, name, true);
}
