/*
 * Limits from text, headers and addresses. tests/bindings compares them with a running gateway.
 */
#include "library/fixture.h"

TEST(text_gives_a_limit_with_the_policy_s_default_algorithm) {
    const struct {
        const char *text;
        uint64_t burst, count;
        int64_t period_us;
        lg_algorithm algorithm;
    } cases[] = {{"100/minute", 0, 100, LG_MINUTE, LG_SLIDING_LOG},
                 {" 101 per 15m ", 0, 101, 15 * LG_MINUTE, LG_SLIDING_COUNTER},
                 {"10r/s", 5, 10, LG_SECOND, LG_TOKEN_BUCKET}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        lg_limit_config config = {sizeof config, .burst = cases[i].burst};
        assert_int_equal(lg_limit_parse(cases[i].text, &config), LG_OK);
        assert_int_equal(config.count, cases[i].count);
        assert_int_equal(config.period_us, cases[i].period_us);
        assert_int_equal(config.algorithm, cases[i].algorithm);
    }
    const char *const wrong[] = {"", "100", "1.5/s", "-1/s", "5/month", "5/1M", "5/s; 9/m"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_int_equal(lg_limit_parse(wrong[i], &(lg_limit_config)LG_LIMIT_CONFIG_INIT),
                         LG_ERROR_TEXT);
}

TEST(headers_need_room_and_a_name_cannot_add_one) {
    const lg_limit *limit = limit_of("a\"\r\nX: y", LG_SLIDING_LOG, 1, 60, 0);
    take(limit, "k", 1);
    lg_decision refusal = take(limit, "k", 1);
    char text[LG_HEADERS_ROOM(1)];
    const char expected[] = "Retry-After: 60\r\nRateLimit-Policy: \"a___X: y\";q=1;w=60\r\n"
                            "RateLimit: \"a___X: y\";r=0;t=60\r\n";
    for (size_t room = 1; room <= sizeof expected; room++) {
        bool fits = room == sizeof expected;
        assert_int_equal(
            lg_headers(&limit, &refusal, 1, sizeof refusal, LG_HEADERS_IETF_10, text, room),
            fits ? LG_OK : LG_ERROR_ROOM);
        assert_string_equal(text, fits ? expected : "");
    }
    assert_int_equal(lg_headers(&limit, &refusal, 1, sizeof refusal,
                                LG_HEADERS_IETF_10 | LG_HEADERS_IETF_06, text, sizeof text),
                     LG_ERROR_STYLES);
}

TEST(only_trusted_proxies_may_name_the_client) {
    lg_proxies *proxies;
    lg_proxies_config config = {sizeof config, "10.0.0.0/8, nonsense", NULL, 0};
    assert_int_equal(lg_proxies_new(&config, &proxies), LG_ERROR_PROXIES);
    config.trusted = "10.0.0.0/8, ::1";
    assert_int_equal(lg_proxies_new(&config, &proxies), LG_OK);
    const char *const cases[][3] = {
        {"192.0.2.1", "198.51.100.1", "192.0.2.1"},
        {"::ffff:10.0.0.1", "1.1.1.1, 192.0.2.9, 10.0.0.2", "192.0.2.9"},
        {"::1", "2001:DB8::5", "2001:db8::/64"},
        {"", "192.0.2.7", "192.0.2.7"},
        {"10.0.0.1", "", "10.0.0.1"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char address[LG_ADDRESS_ROOM];
        assert_int_equal(
            lg_client_address(proxies, cases[i][0], cases[i][1], strlen(cases[i][1]), address),
            LG_OK);
        assert_string_equal(address, cases[i][2]);
    }
    lg_proxies_free(proxies);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_gives_a_limit_with_the_policy_s_default_algorithm),
        MEMORY_TEST(headers_need_room_and_a_name_cannot_add_one),
        cmocka_unit_test(only_trusted_proxies_may_name_the_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
