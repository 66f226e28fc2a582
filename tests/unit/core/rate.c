#include "core/rate.h"

#include "unit.h"

TEST(a_calendar_window_follows_a_clock_on_either_side_of_its_edges) {
    const struct calendar_window ours = {150, 100, 200, 10, 320};
    const int64_t cases[][3] = {{99, 10, 100}, {100, 100, 200}, {199, 100, 200}, {200, 200, 320}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct calendar_window theirs = calendar_window_by(ours, cases[i][0]);
        assert_int_equal(theirs.now_us, cases[i][0]);
        assert_int_equal(theirs.start_us, cases[i][1]);
        assert_int_equal(theirs.end_us, cases[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_calendar_window_follows_a_clock_on_either_side_of_its_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
