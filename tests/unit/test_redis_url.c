#include "tests/unit/test.h"

#include "base/net/redis_url.h"

TEST(credentials_are_decoded_and_kept_out_of_the_shown_form)
{
    struct redis_url url;
    struct error err;
    assert_true(redis_url_parse(&url, "rediss://me:p%40s@s/x@[::1]/3?ssl_ca_certs=/ca.pem", &err));
    assert_string_equal(url.user, "me");
    assert_string_equal(url.password, "p@s@s/x");
    assert_string_equal(url.addresses[0], "[::1]:6379");
    assert_string_equal(url.ca_file, "/ca.pem");
    assert_string_equal(url.shown, "rediss://[::1]/3");
    assert_true(url.tls && url.database == 3);
    redis_url_free(&url);
}

TEST(sentinels_have_a_port_of_their_own)
{
    struct redis_url url;
    struct error err;
    assert_true(redis_url_parse(&url, "redis+sentinel://secret@a,b:7/main/2", &err));
    assert_string_equal(url.addresses[0], "a:26379");
    assert_string_equal(url.addresses[1], "b:7");
    assert_string_equal(url.master, "main");
    assert_string_equal(url.password, "secret");
    assert_int_equal(url.database, 2);
    redis_url_free(&url);
}

TEST(a_wrong_url_is_refused_without_being_quoted)
{
    const char *refused[] = {
        "secret:6379", "http://secret",    "redis://:secret",    "redis://a:99999",
        "redis://a,",  "redis://a/secret", "redis+sentinel://a", "redis://a?password=secret"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct error err = {0};
        assert_false(redis_url_check(refused[i], &err));
        assert_null(strstr(err.text, "secret"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_are_decoded_and_kept_out_of_the_shown_form),
        cmocka_unit_test(sentinels_have_a_port_of_their_own),
        cmocka_unit_test(a_wrong_url_is_refused_without_being_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
