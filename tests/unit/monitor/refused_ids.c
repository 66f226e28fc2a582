#include "monitor/refused_ids.h"

#include "unit.h"

/* Fingerprints that differ only in their high half share a set. */
#define SAME_SET(client) ((uint64_t)(client) << 32)

/* Notes `count` refusals of a client, with IDs that count up from `first_id`. */
static void refuse(struct refused_ids *ids, uint64_t client, uint64_t first_id, uint64_t count) {
    struct check check = {.client = &client, .client_size = sizeof client, .fingerprint = {client}};
    for (uint64_t id = first_id; id < first_id + count; id++)
        refused_ids_note(ids, 1, &check, (struct span){(const char *)&id, sizeof id}, LG_SECOND);
}

static bool is_wanted(struct span id, const void *wanted) {
    return span_equal(id, (struct span){wanted, sizeof(uint64_t)});
}

/* Returns how many of `count` IDs from `first_id` are remembered. They must be the client's. */
static size_t remembered(struct refused_ids *ids, uint64_t client, uint64_t first_id,
                         uint64_t count) {
    size_t total = 0;
    for (uint64_t id = first_id; id < first_id + count; id++) {
        int64_t wall_us;
        g_autofree struct top_client *found = refused_ids_find(ids, is_wanted, &id, &wall_us);
        if (found) {
            assert_memory_equal(found->bytes, &client, sizeof client);
            total++;
        }
    }
    return total;
}

TEST(a_flood_leaves_the_ids_of_another_client_in_its_set) {
    struct refused_ids *ids = refused_ids_new();
    refuse(ids, SAME_SET(1), 0, 16);
    refuse(ids, SAME_SET(2), 100, 1000);
    assert_int_equal(remembered(ids, SAME_SET(1), 0, 16), 16);
    assert_int_equal(remembered(ids, SAME_SET(2), 100, 984), 0);
    assert_int_equal(remembered(ids, SAME_SET(2), 1084, 16), 16);
    refused_ids_free(ids);
}

TEST(a_full_set_gives_up_its_oldest_ids_to_a_new_client) {
    struct refused_ids *ids = refused_ids_new();
    for (uint64_t client = 0; client < 32; client++)
        refuse(ids, SAME_SET(client), client, 1);
    refuse(ids, SAME_SET(99), 100, 5);
    for (uint64_t client = 0; client < 32; client++)
        assert_int_equal(remembered(ids, SAME_SET(client), client, 1), client >= 5);
    assert_int_equal(remembered(ids, SAME_SET(99), 100, 5), 5);
    refused_ids_free(ids);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_leaves_the_ids_of_another_client_in_its_set),
        cmocka_unit_test(a_full_set_gives_up_its_oldest_ids_to_a_new_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
