/* The replay's tables stay within their memory, and keep what matters when they are full. */
#include "replay/meters.h"
#include "unit.h"

static uint64_t id_for(uint64_t number) {
    return id_of((struct span){(const char *)&number, sizeof number});
}

TEST(a_full_table_keeps_a_sample_with_complete_numbers) {
    size_t budget = 1 << 20;
    struct id_table table = {.budget = &budget};
    for (uint64_t i = 0; i < 2000000; i++) {
        uint64_t *value =
            id_table_add(&table, id_for(i / 2 + i % 2 * (i % 1000 < 500 ? 0 : 1000000)));
        if (value)
            ++*value;
    }
    assert_int_equal(budget, 0);
    assert_in_range(id_table_total(&table), 1500000 * 0.96, 1500000 * 1.04);
    for (uint64_t i = 0; i < 1000000; i++) {
        uint64_t expected = i % 500 < 250 ? 2 : 1;
        assert_int_equal(id_table_get(&table, id_for(i)),
                         id_is_in_sample(id_for(i), table.halvings) ? expected : 0);
    }
    id_table_clear(&table);
    assert_int_equal(budget, 1 << 20);
}

TEST(idle_meters_are_forgotten_but_not_busy_or_active_ones) {
    struct meters meters = {0};
    uint32_t busy = meters_add(&meters, id_for(0), 0);
    meter_at(&meters, busy)->peak[ALL_IN_A_MINUTE] = 11;
    uint32_t active = meters_add(&meters, id_for(1), 0);
    meter_at(&meters, active)->recent = 1;
    meters.idle_count--;
    for (uint64_t i = 2; i < 2000000; i++)
        meters_add(&meters, id_for(i), 0);
    assert_in_range(meters.items->len, 0, 500010);
    assert_int_equal(meters_find(&meters, id_for(0))->peak[ALL_IN_A_MINUTE], 11);
    assert_ptr_equal(meters_find(&meters, id_for(1)), meter_at(&meters, active));
    for (uint64_t i = 2; i < 2000000; i++)
        assert_true(!id_is_in_sample(id_for(i), meters.halvings) ||
                    meters_find(&meters, id_for(i)));
    meters_clear(&meters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_table_keeps_a_sample_with_complete_numbers),
        cmocka_unit_test(idle_meters_are_forgotten_but_not_busy_or_active_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
