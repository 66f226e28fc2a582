/*
 * Fuzzes the records of customers and balances, and a customer in the admin API's JSON. What has
 * been read must be the same after it has been written as a record and read again.
 *
 * An input is a record's name, a newline and its body. With an empty name, the body is that JSON.
 */
#include "records/customer_json.h"
#include "records/documents.h"
#include "support.h"

#define NOW (INT64_C(1798200000) * LG_SECOND)

static void check_customer(const struct customer *customer, void *unused) {
    struct registry *registry = registry_new();
    g_autofree struct record *record = record_of_customer(customer);
    apply_record(registry, record);
    const struct customer *again = registry_find_by_name(registry, customer->name);
    g_assert_nonnull(again);
    json_auto_t *before = customer_to_json(fuzz_policy(), customer);
    json_auto_t *after = customer_to_json(fuzz_policy(), again);
    g_assert_true(json_equal(before, after));
    customer_unref(again);
    registry_free(registry);
}

static void check_book(struct grant_book *book) {
    uint64_t granted = grant_book_granted(book, NOW);
    grant_book_observe(book, (struct observation){15, 10, NOW + LG_HOUR, NOW, 0}, true);
    g_assert_true(grant_book_granted(book, NOW) <= granted + LG_MAX_AMOUNT);
    struct balance balance = grant_book_balance(book);
    balance_add(&balance, (struct grant){1, LG_NEVER}, NOW);
    g_free(record_of_balance("book", &balance));
    balance_free(&balance);
}

static void read_json(struct registry *registry, struct span text) {
    json_auto_t *body = json_loadb(text.data, text.size, 0, NULL);
    struct customer_reader reader = {.policy = fuzz_policy(), .registry = registry};
    if (!json_is_object(body))
        return;
    struct customer *customer = customer_from_json(&reader, SPAN("new"), NULL, body);
    g_assert_true(customer || *reader.problem);
    if (customer)
        registry_put(registry, customer);
}

void fuzz(struct span input) {
    struct registry *registry = registry_new();
    struct span name = span_cut(&input, '\n');
    g_autofree struct record *record = record_new(name, &input);
    if (name.size > 0)
        apply_record(registry, record);
    else
        read_json(registry, input);
    registry_for_each(registry, check_customer, NULL);
    if (!grant_books_are_empty(registry->grants))
        check_book(grant_book_find(registry->grants, record->name + strlen(BALANCE_PREFIX)));
    registry_free(registry);
}
