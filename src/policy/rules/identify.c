/* Builds the bytes that identify a client, from a request or from the key that a call gives. */
#include "policy/rules/key.h"

#include "text/client_part.h"

static const struct request_error KEY_TOO_LONG = {
    400, "key_too_long", "The key that identifies the client is over 8 KiB."};

static const struct request_error MISSING_KEY = {
    401, "missing_key", "The request lacks the key that identifies the client."};

void key_add_value(struct buffer *out, struct span value) {
    char head[PART_HEAD_SIZE];
    write_part_head(head, PART_VALUE, value.size);
    buffer_add(out, (struct span){head, sizeof head});
    buffer_add(out, value);
}

/* The addresses that count as one client with this one, for a source or in place of its value. */
static struct range range_for(enum source_kind kind, const struct identity_settings *settings,
                              struct address address) {
    return (kind == SOURCE_NETWORK ? network_of : client_range_of)(settings, address);
}

static void add_range(struct buffer *out, struct range range) {
    char part[ADDRESS_PART_SIZE];
    write_address_part(part, range);
    buffer_add(out, (struct span){part, sizeof part});
}

static void add_address(struct buffer *out, const struct facts *facts, enum source_kind kind) {
    const struct logged *logged = facts->request->logged;
    if (logged && logged->peer_name.size > 0)
        key_add_value(out, logged->peer_name);
    else
        add_range(out, range_for(kind, facts->identity.settings, facts->identity.address));
}

void key_add_ip(struct buffer *out, const struct facts *facts) {
    add_address(out, facts, SOURCE_IP);
}

static void record_decoded(struct value *value, struct span text) {
    add_percent_decoded(&value->candidate, text, false);
    value_record_candidate(value);
}

static struct request_error find_value(const struct source *source, struct facts *facts,
                                       const struct matched_view *matched, struct value *value) {
    int capture;
    switch (source->kind) {
    case SOURCE_CUSTOMER:
        value_record(value, identity_caller(&facts->identity)->name);
        break;
    case SOURCE_PARAM:
        capture = path_pattern_capture(matched->captures.pattern, source->name);
        if (capture >= 0)
            record_decoded(value, matched->captures.values[capture]);
        break;
    case SOURCE_JWT:
        identity_record_claim(&facts->identity, source->name, value);
        break;
    case SOURCE_BODY:
        return value_from_body(value, facts->request, source->name);
    case SOURCE_METHOD:
        value_record(value, matched->view.method);
        break;
    case SOURCE_PATH:
        value_record(value, matched->view.reading.size > 0 ? matched->view.reading : SPAN("/"));
        break;
    case SOURCE_HOST:
        value_record(value, facts_host(facts, matched->view.host));
        break;
    default:
        value_from_source(value, facts->request, source);
    }
    return (struct request_error){0};
}

static enum key_result invalid(struct request_error *error, struct request_error cause) {
    *error = cause;
    return KEY_INVALID;
}

enum key_result key_identify(const struct key *key, struct facts *facts,
                             struct matched_view *matched, struct buffer *out,
                             struct request_error *error) {
    struct value *value = &facts->value;
    size_t size = 0;
    matched->combination_count = 1;
    for (const struct source *source = key->sources; source < key->sources + key->source_count;
         source++) {
        if (source_is_address(source))
            add_address(out, facts, source->kind);
        if (source_is_address(source) || source->kind == SOURCE_GLOBAL)
            continue;
        if (source->kind == SOURCE_BODY && body_must_be_read(facts->request))
            return KEY_NEEDS_BODY;
        value_begin(value, key->fold_case);
        struct request_error failure = find_value(source, facts, matched, value);
        size_t count = MAX(value_count(value), 1);
        struct span text = value_at(
            value, count == 1 ? 0 : matched->combination / matched->combination_count % count);
        matched->combination_count *= count;
        size += text.size;
        if (failure.status)
            return invalid(error, failure);
        if (value->conflicting)
            return invalid(error, CONFLICTING_VALUES);
        if (size > MAX_KEY_SIZE)
            return invalid(error, KEY_TOO_LONG);

        if (text.size > 0)
            key_add_value(out, text);
        else if (key->if_missing == IF_MISSING_SKIP || request_is_preflight(facts->request))
            return KEY_SKIPS_RULE;
        else if (key->if_missing == IF_MISSING_REFUSE)
            return invalid(error, MISSING_KEY);
        else
            key_add_ip(out, facts);
    }
    return KEY_FOUND;
}

/* Accepts an IP address, or a network of exactly the size that counts as one client. */
static bool parse_client_range(struct span text, enum source_kind kind,
                               const struct identity_settings *settings, struct range *range) {
    struct range given;
    bool has_prefix = span_has(text, '/');
    if (has_prefix ? !range_parse(text, &given) : !address_parse(text, &given.first))
        return false;
    *range = range_for(kind, settings, given.first);
    return !has_prefix || (given.prefix == range->prefix &&
                           (kind == SOURCE_NETWORK || !address_is_v4(given.first)));
}

/* Normalizes a key that a call gives, so that it equals what find_value() finds in a request. */
static void record_normalized(const struct source *source, struct facts *facts, struct span text,
                              struct value *value) {
    if (source->kind == SOURCE_PATH && readings_of(&facts->readings, span_before(text, '?'))) {
        struct span reading = reading_at(&facts->readings, 0);
        value_record(value, reading.size > 0 ? reading : SPAN("/"));
    } else if (source->kind == SOURCE_HOST || source->kind == SOURCE_PARAM) {
        buffer_add_lowered(&value->candidate, source->kind == SOURCE_HOST ? host_name(text) : text);
        value_record_candidate(value);
    } else {
        value_record(value, text);
    }
}

struct request_error key_from_texts(const struct key *key, struct facts *facts,
                                    const struct span *texts, size_t count,
                                    bool accepts_address_mark, struct buffer *out) {
    if (key_has(key, SOURCE_GLOBAL))
        return (struct request_error){0};
    if (count != key->source_count)
        return (struct request_error){400, "bad_key",
                                      key->source_count == 1
                                          ? "The rule needs one key."
                                          : "The rule's key is a combination: give a list with one "
                                            "value for each of its sources."};
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct source *source = &key->sources[i];
        struct range range;
        size += texts[i].size;
        if (size > MAX_KEY_SIZE)
            return KEY_TOO_LONG;
        bool is_marked = accepts_address_mark && span_starts_nocase(texts[i], SPAN(ADDRESS_MARK));
        if ((source_is_address(source) || is_marked) &&
            parse_client_range(span_after(texts[i], is_marked ? strlen(ADDRESS_MARK) : 0),
                               source->kind, facts->identity.settings, &range)) {
            add_range(out, range);
            continue;
        }
        value_begin(&facts->value, key->fold_case);
        record_normalized(source, facts, texts[i], &facts->value);
        if (buffer_size(&facts->value.text) == 0)
            return (struct request_error){400, "bad_key", "The key is empty."};
        key_add_value(out, buffer_span(&facts->value.text));
    }
    return (struct request_error){0};
}

static size_t part_size(struct span client) {
    return (size_t)(unsigned char)client.data[1] << 8 | (unsigned char)client.data[2];
}

struct key_part key_cut_part(struct span *client) {
    size_t size = part_size(*client);
    struct key_part part = {client->data[0] == PART_ADDRESS,
                            span_first(span_after(*client, PART_HEAD_SIZE), size)};
    *client = span_after(*client, PART_HEAD_SIZE + size);
    return part;
}

bool key_is_well_formed(struct span client) {
    while (client.size >= PART_HEAD_SIZE) {
        size_t size = part_size(client);
        if (size > client.size - PART_HEAD_SIZE ||
            (client.data[0] == PART_ADDRESS && size != sizeof(struct address) + 1))
            return false;
        key_cut_part(&client);
    }
    return client.size == 0;
}

struct span key_customer_of(const struct key *key, struct span client) {
    for (size_t i = 0; i < key->source_count && client.size > 0; i++) {
        struct key_part part = key_cut_part(&client);
        if (key->sources[i].kind == SOURCE_CUSTOMER && !part.is_address)
            return part.bytes;
    }
    return SPAN("");
}
