#include "tests/unit/test.h"
#include "worker/model/verdict.h"

static enum verdict judge(long status, const char *body, const char *const *headers,
                          struct error *why)
{
    return verdict_of(&(struct http_reply){.status = status, .body = span_of(body)}, headers, why);
}

TEST(statuses_and_messages_are_sorted)
{
    static const struct {
        long status;
        const char *body;
        enum verdict verdict;
    } CASES[] = {
        {200, "", VERDICT_OK},
        {401, "", VERDICT_DENIED},
        {402, "", VERDICT_DENIED},
        {404, "", VERDICT_UNKNOWN_MODEL},
        {400, "model 'x' not found", VERDICT_UNKNOWN_MODEL},
        {429, "", VERDICT_TRANSIENT},
        {503, "", VERDICT_TRANSIENT},
        {500, "Context size has been exceeded.", VERDICT_TRANSIENT},
        {400, "temperature must be positive", VERDICT_REJECTED},
        {400, "This model's maximum context length is 2048 tokens", VERDICT_OVERFLOW},
        {400, "longer than the maximum model length of 2048", VERDICT_OVERFLOW},
        {400, "Input length (9 tokens) exceeds the maximum allowed length", VERDICT_OVERFLOW},
        {400, "{\"error\":{\"type\":\"exceed_context_size_error\"}}", VERDICT_OVERFLOW},
        {413, "<html>Request Entity Too Large</html>", VERDICT_REJECTED},
    };
    struct error why;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        if (judge(CASES[i].status, CASES[i].body, NULL, &why) != CASES[i].verdict)
            fail_msg("%ld %s", CASES[i].status, CASES[i].body);
}

TEST(only_some_failures_without_a_reply_are_retried)
{
    struct error why;
    struct http_reply reply = {.failure = "reset"};
    assert_int_equal(verdict_of(&reply, NULL, &why), VERDICT_TRANSIENT);
    reply.too_large = true;
    assert_int_equal(verdict_of(&reply, NULL, &why), VERDICT_REJECTED);
    reply = (struct http_reply){.failure = "certificate", .untrusted = true};
    assert_int_equal(verdict_of(&reply, NULL, &why), VERDICT_DENIED);
}

TEST(the_servers_words_are_found_in_each_form)
{
    const char *const bodies[] = {"{\"error\":{\"message\":\"no\"}}", "{\"error\":\"no\"}",
                                  "{\"message\":\"no\"}", "{\"detail\":\"no\"}", "no\n"};
    struct error why;
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        judge(400, bodies[i], NULL, &why);
        assert_string_equal(why.text, "HTTP 400: no");
    }
}

TEST(quoted_keys_and_header_values_are_blanked)
{
    const char *const headers[] = {"Authorization: Bearer sk-abc", "X-Team:  red99 ", "X-N: 1",
                                   NULL};
    struct error why;
    judge(401, "1 bad key sk-abc for red99 (Bearer sk-abc)", headers, &why);
    assert_string_equal(why.text, "HTTP 401: 1 bad key ****** for ***** (*************)");
}

TEST(pauses_double_up_to_a_limit)
{
    assert_int_equal(verdict_backoff_ms(1, 0, NULL), 125);
    assert_int_equal(verdict_backoff_ms(1, 124, NULL), 249);
    assert_int_equal(verdict_backoff_ms(3, 0, NULL), 500);
    assert_int_equal(verdict_backoff_ms(1000, 7999, NULL), 15999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statuses_and_messages_are_sorted),
        cmocka_unit_test(only_some_failures_without_a_reply_are_retried),
        cmocka_unit_test(the_servers_words_are_found_in_each_form),
        cmocka_unit_test(quoted_keys_and_header_values_are_blanked),
        cmocka_unit_test(pauses_double_up_to_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
