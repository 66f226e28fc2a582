/* Finds the fields of a JSON object. A nested member's name is its path, such as "request.uri". */
#include <yajl/yajl_parse.h>

#include "logs/readers.h"

#define MAX_VALUES_IN_A_LINE 16384
#define MAX_DEPTH 8
#define PATH_ROOM 512

struct walk {
    struct parser *parser;
    struct span line;
    size_t value_count;
    bool has_several_clients;
    size_t depth;                 /* of objects; the items of an array all have its name */
    size_t path_sizes[MAX_DEPTH]; /* of the objects that are open */
    char path[PATH_ROOM];         /* of the present member */
    size_t path_size;
    struct field_meaning meaning;
};

static const struct field_meaning UNKNOWN = {.role = ROLE_NONE};

static int count_value(struct walk *walk) {
    return ++walk->value_count <= MAX_VALUES_IN_A_LINE;
}

static int on_text(void *context, const char *data, size_t size) {
    struct walk *walk = context;
    const struct field_meaning *meaning = &walk->meaning;
    struct span value = {data, size};
    if (meaning->role == ROLE_NONE && meaning->header.size == 0 && meaning->cookie.size == 0)
        return count_value(walk);
    const struct line_fields *fields = &walk->parser->fields;
    walk->has_several_clients |= meaning->role == ROLE_CLIENT && fields->values[ROLE_CLIENT].data &&
                                 fields->ranks[ROLE_CLIENT] == meaning->rank;
    /* CloudFront encodes a header once or twice. */
    for (int i = 0; i < 2 && meaning->is_percent_encoded; i++)
        value = parser_percent_decode(walk->parser, value, false);
    /* yajl decodes a string that has escapes in a buffer of its own. */
    if ((uintptr_t)value.data - (uintptr_t)walk->line.data >= walk->line.size)
        value = parser_copy(walk->parser, value);
    fields_add(walk->parser, meaning, value);
    return count_value(walk);
}

static int on_string(void *context, const unsigned char *data, size_t size) {
    return on_text(context, (const char *)data, size);
}

static int on_boolean(void *context, int value) {
    struct walk *walk = context;
    walk->parser->fields.has_bad_key |= walk->meaning.role == ROLE_KEY;
    if (value && walk->meaning.role == ROLE_WITH_NEXT)
        fields_add(walk->parser, &walk->meaning, SPAN("true"));
    return count_value(walk);
}

static int on_name(void *context, const unsigned char *name, size_t size) {
    struct walk *walk = context;
    size_t start = walk->depth <= MAX_DEPTH ? walk->path_sizes[walk->depth - 1] : PATH_ROOM;
    walk->path_size = MIN(start + (start > 0) + size, PATH_ROOM);
    walk->meaning = UNKNOWN;
    if (walk->path_size == PATH_ROOM)
        return true;
    walk->path[start] = '.';
    memcpy(walk->path + walk->path_size - size, name, size);
    walk->meaning = meaning_of_name((struct span){walk->path, walk->path_size},
                                    walk->parser->syntax.field_options);
    if (walk->meaning.role == ROLE_REFUSALS)
        fields_add(walk->parser, &walk->meaning, SPAN(""));
    return true;
}

static int on_object(void *context) {
    struct walk *walk = context;
    walk->parser->fields.has_bad_key |= walk->meaning.role == ROLE_KEY;
    if (walk->depth < MAX_DEPTH)
        walk->path_sizes[walk->depth] = walk->path_size;
    walk->depth++;
    return count_value(walk);
}

static int on_object_end(void *context) {
    struct walk *walk = context;
    walk->depth--;
    walk->path_size = walk->depth < MAX_DEPTH ? walk->path_sizes[walk->depth] : PATH_ROOM;
    walk->meaning = UNKNOWN;
    return true;
}

const char *read_json(struct parser *parser, struct span line) {
    static const yajl_callbacks CALLBACKS = {.yajl_boolean = on_boolean,
                                             .yajl_number = on_text,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_name,
                                             .yajl_end_map = on_object_end};
    struct walk walk = {.parser = parser, .line = line, .meaning = UNKNOWN};
    yajl_handle yajl = yajl_alloc(&CALLBACKS, NULL, &walk);
    yajl_config(yajl, yajl_dont_validate_strings, 1);
    yajl_status status = yajl_parse(yajl, (const unsigned char *)line.data, line.size);
    if (status == yajl_status_ok)
        status = yajl_complete_parse(yajl);
    yajl_free(yajl);
    if (status == yajl_status_client_canceled)
        return "it has too many values";
    if (status != yajl_status_ok)
        return "it is not valid JSON";
    return walk.has_several_clients
               ? "it has a list of requests, which must be taken out first, as with jq"
               : NULL;
}
