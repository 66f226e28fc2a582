#include "doors/api/plain_check.h"

/* Takes `c` off the front, and the spaces after it. */
static bool skip(struct span *rest, char c) {
    if (rest->size == 0 || rest->data[0] != c)
        return false;
    do
        *rest = span_after(*rest, 1);
    while (rest->size > 0 && (rest->data[0] == ' ' || rest->data[0] == '\n'));
    return true;
}

/* It fails if `text` is set already, as that is a repeated member. */
static bool cut_text(struct span *rest, struct span *text) {
    if (text->data || rest->size == 0 || rest->data[0] != '"')
        return false;
    size_t end = 1;
    while (end < rest->size && g_ascii_isprint(rest->data[end]) && rest->data[end] != '"' &&
           rest->data[end] != '\\')
        end++;
    *text = (struct span){rest->data + 1, end - 1};
    *rest = span_after(*rest, end);
    return skip(rest, '"');
}

static bool cut_cost(struct span *rest, uint64_t *cost) {
    struct span digits = span_before(span_before(*rest, ','), '}');
    *rest = span_after(*rest, digits.size);
    return *cost == RULES_OWN_COST && span_to_number(digits, LG_MAX_AMOUNT + 1, cost) &&
           *cost <= LG_MAX_AMOUNT && (digits.size == 1 || digits.data[0] != '0');
}

static bool cut_member(struct span *rest, struct plain_check *check) {
    struct span name = {0};
    if (!cut_text(rest, &name) || !skip(rest, ':'))
        return false;
    if (span_equal(name, SPAN("cost")))
        return cut_cost(rest, &check->cost);
    if (span_equal(name, SPAN("rule")))
        return cut_text(rest, &check->rule);
    return span_equal(name, SPAN("key")) && cut_text(rest, &check->key);
}

bool plain_check_read(struct span body, struct plain_check *check) {
    *check = (struct plain_check){.cost = RULES_OWN_COST};
    bool is_plain = skip(&body, '{') && cut_member(&body, check);
    while (is_plain && skip(&body, ','))
        is_plain = cut_member(&body, check);
    return is_plain && skip(&body, '}') && body.size == 0 && check->rule.data && check->key.data;
}
