/* Compiles the text of --format. format_match.c applies the result to lines. */
#include "logs/format.h"

#include "logs/readers.h"

struct compiler {
    struct line_format *format;
    const char *const *field_options;
    GString *literal; /* since the last field */
    const char *last; /* the last field's name */
    char *error;
};

/* Apache's directives, and the nginx variables that have the same values. */
static const char *const APACHE_NAMES[128] = {
    ['a'] = "remote_addr",  ['h'] = "remote_host",    ['u'] = "remote_user",
    ['r'] = "request",      ['s'] = "status",         ['m'] = "request_method",
    ['U'] = "uri",          ['q'] = "query_string",   ['v'] = "server_name",
    ['V'] = "host",         ['b'] = "bytes_sent",     ['B'] = "bytes_sent",
    ['O'] = "bytes_sent",   ['I'] = "request_length", ['D'] = "request_time",
    ['T'] = "request_time", ['p'] = "server_port",    ['H'] = "server_protocol",
    ['l'] = "remote_ident",
};

static enum value_shape shape_of(const char *name, enum field_role role) {
    if (role == ROLE_TIME)
        return SHAPE_TIME;
    if (role == ROLE_CLIENT)
        return SHAPE_LIST;
    if (role == ROLE_STATUS || g_str_has_suffix(name, "bytes_sent") ||
        g_strv_contains(WORDS("request_length", "request_time", "server_port"), name))
        return SHAPE_NUMBER;
    return role == ROLE_METHOD || g_strv_contains(WORDS("host", "scheme", "remote_ident"), name)
               ? SHAPE_WORD
               : SHAPE_TEXT;
}

static void end_literal(struct compiler *compiler) {
    struct line_format *format = compiler->format;
    struct span text = {compiler->literal->str, compiler->literal->len};
    text.data = arena_copy(format->arena, text);
    *(format->count > 0 ? &format->fields[format->count - 1].after : &format->before) = text;
    g_string_truncate(compiler->literal, 0);
}

static bool is_ignored(const struct field_meaning *meaning) {
    return meaning->role == ROLE_NONE && meaning->header.size == 0 && meaning->cookie.size == 0;
}

/* For a field that follows the last one directly. Returns true if the two can be read as one. */
static bool join_fields(struct compiler *compiler, const char *name, struct field_meaning meaning) {
    struct format_field *last = &compiler->format->fields[compiler->format->count - 1];
    if (last->meaning.role == ROLE_PATH && (meaning.role == ROLE_QUERY || !strcmp(name, "is_args")))
        return true;
    if (is_ignored(&last->meaning) && is_ignored(&meaning) && last->shape != SHAPE_FRACTION) {
        last->shape = SHAPE_TEXT;
        return true;
    }
    if (meaning.role != ROLE_PATH)
        compiler->error = g_strdup_printf("nothing separates %s from %s", compiler->last, name);
    return false;
}

/* Returns the field, or NULL if it has become a part of the one before. */
static struct format_field *add_field(struct compiler *compiler, struct span given_name) {
    struct line_format *format = compiler->format;
    const char *name = arena_copy(format->arena, given_name);
    struct field_meaning meaning = meaning_of_name(span_of(name), compiler->field_options);
    if (format->count == MAX_LOG_FIELDS) {
        compiler->error = g_strdup_printf("it has over %d variables", MAX_LOG_FIELDS);
        return NULL;
    }
    if (format->count > 0 && compiler->literal->len == 0 && join_fields(compiler, name, meaning))
        return NULL;
    end_literal(compiler);
    compiler->last = name;
    format->fields[format->count] =
        (struct format_field){.meaning = meaning, .shape = shape_of(name, meaning.role)};
    return &format->fields[format->count++];
}

/* These two get the text after the '$' or '%', and move it past the variable. */
static void read_nginx_variable(struct compiler *compiler, struct span *rest) {
    bool has_braces = span_starts_nocase(*rest, SPAN("{"));
    struct span name = {
        rest->data + has_braces,
        strspn(rest->data + has_braces, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")};
    if (name.size == 0)
        g_string_append_c(compiler->literal, '$');
    else
        add_field(compiler, name);
    *rest =
        span_after(*rest, name.size > 0 ? MIN(name.size + 2 * (size_t)has_braces, rest->size) : 0);
}

static void add_apache_time(struct compiler *compiler, struct span argument) {
    if (span_starts_nocase(argument, SPAN("begin")) || span_starts_nocase(argument, SPAN("end")))
        span_cut(&argument, ':');
    const char *pattern = arena_copy(compiler->format->arena, argument);
    bool is_fraction = g_str_has_suffix(pattern, "sec_frac");
    if (!*pattern)
        g_string_append_c(compiler->literal, '[');
    struct format_field *field = add_field(compiler, is_fraction ? SPAN("fraction") : SPAN("time"));
    if (!*pattern)
        g_string_append_c(compiler->literal, ']');
    if (field && is_fraction)
        field->shape = SHAPE_FRACTION;
    else if (field && !g_strv_contains(WORDS("", "sec", "msec", "usec", "%s"), pattern))
        field->time_pattern = pattern;
}

static void read_apache_directive(struct compiler *compiler, struct span *rest) {
    *rest = span_after(*rest, strspn(rest->data, "<>!," G_CSET_DIGITS));
    struct span argument = SPAN("");
    if (span_starts_nocase(*rest, SPAN("{")))
        argument = span_after(span_cut(rest, '}'), 1);
    *rest = span_after(*rest, strspn(rest->data, "<>"));
    char letter = *rest->data;
    *rest = span_after(*rest, MIN(letter == '^' ? 3U : 1U, rest->size));
    g_autofree char *header = g_ascii_strdown(argument.data, (gssize)argument.size);
    g_autofree char *name = letter == 'i'
                                ? g_strconcat("http_", g_strdelimit(header, "-", '_'), NULL)
                            : letter == 'a' && argument.size > 0 ? g_strdup("realip_remote_addr")
                            : letter == 'C' ? g_strdup_printf("cookie_%.*s", SPAN_ARGS(argument))
                                            : g_strdup(APACHE_NAMES[letter & 127] ?: "unused");
    if (letter == '%')
        g_string_append_c(compiler->literal, '%');
    else if (letter == 't')
        add_apache_time(compiler, argument);
    else if (ascii_is_letter(letter) || letter == '^')
        add_field(compiler, span_of(name));
    else
        compiler->error = g_strdup("a % is not followed by a directive's letter");
}

static bool is_one_quoted_string(struct span text) {
    return starts_with(text, '"') && find_closing_quote(span_after(text, 1)) + 2 == text.size;
}

/* Returns the format's own string, which the caller frees, from any way of pasting it. */
static char *string_of_directive(const char *text, char **error) {
    g_autofree char *copy = g_strstrip(g_strdup(text));
    bool is_nginx = g_str_has_prefix(copy, "log_format");
    bool is_apache = span_starts_nocase(span_of(copy), SPAN("LogFormat"));
    if (!is_nginx && !is_apache && *copy != '\'' && !is_one_quoted_string(span_of(copy)))
        return g_steal_pointer(&copy);
    if (g_str_has_suffix(copy, ";"))
        copy[strlen(copy) - 1] = '\0';
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(copy, NULL, &words, NULL)) {
        *error = g_strdup("a quote is not closed");
        return NULL;
    }
    char **first = words + MIN(is_nginx ? 2U : is_apache, g_strv_length(words));
    first += *first && g_str_has_prefix(*first, "escape=");
    return strchr(copy, '$') || !*first ? g_strjoinv("", first) : g_strdup(*first);
}

static void compile(struct compiler *compiler, const char *text) {
    char sign = strchr(text, '$') ? '$' : '%';
    for (struct span rest = span_trim(span_of(text)); rest.size > 0 && !compiler->error;) {
        char c = *rest.data;
        rest = span_after(rest, 1);
        if (c == sign) {
            (sign == '$' ? read_nginx_variable : read_apache_directive)(compiler, &rest);
        } else if (c == '\\' && rest.size > 0 && strchr("\"\\t", *rest.data)) {
            g_string_append_c(compiler->literal, *rest.data == 't' ? '\t' : *rest.data);
            rest = span_after(rest, 1);
        } else {
            g_string_append_c(compiler->literal, c);
        }
    }
    end_literal(compiler);
    if (compiler->format->count == 0 && !compiler->error)
        compiler->error =
            g_strdup("it has no variable, such as $remote_addr or %h. Put it in single "
                     "quotes, or the shell replaces the variables");
}

struct line_format *line_format_new(const char *text, const char *const *field_options,
                                    char **error) {
    struct arena *arena = arena_new();
    g_autoptr(GString) literal = g_string_new(NULL);
    struct compiler compiler = {.format = ARENA_NEW(arena, struct line_format, 1),
                                .field_options = field_options,
                                .literal = literal};
    compiler.format->arena = arena;
    g_autofree char *string = string_of_directive(text, &compiler.error);
    if (string)
        compile(&compiler, g_strstrip(string));
    if (!compiler.error)
        return compiler.format;
    *error = compiler.error;
    arena_free(arena);
    return NULL;
}

void line_format_free(void *format) {
    arena_free(((struct line_format *)format)->arena);
}
