#include "tests/unit/test.h"
#include "worker/model/request.h"

static struct request start(const char *sampling_text, bool tokens)
{
    json_t *prompt = json_pack("[{ss ss}]", "role", "user", "content", "q");
    json_t *sampling = json_loads(sampling_text, 0, NULL);
    struct buf opening = {0};
    struct request request = {0};
    request_write_opening(&opening, prompt, NULL, sampling, tokens);
    request_start(&request, buf_span(&opening));
    buf_free(&opening);
    json_decref(prompt);
    json_decref(sampling);
    return request;
}

TEST(without_tokens_only_standard_fields_are_sent)
{
    struct request r = start("{\"top_p\":0.5}", false);
    assert_span(
        request_finish(&r, "m", NULL),
        "{\"top_p\":0.5,\"messages\":[{\"role\":\"user\",\"content\":\"q\"}],\"model\":\"m\"}");
    buf_free(&r.text);
}

TEST(a_request_can_be_finished_again_with_another_model)
{
    struct request r = start("{}", true);
    request_finish(&r, "a long old name", "old");
    assert_span(request_finish(&r, "m\"", "s"),
                "{\"logprobs\":true,\"return_token_ids\":true,\"return_prompt_token_ids\":true,"
                "\"messages\":[{\"role\":\"user\",\"content\":\"q\"}],\"model\":\"m\\\"\",\"cache_"
                "salt\":\"s\"}");
    buf_free(&r.text);
}

TEST(a_long_salt_keeps_its_last_128_characters)
{
    struct request r = start("{}", true);
    char *salt = mem_printf("%0200d", 7), *sent = mem_printf(":\"%0128d\"}", 7);
    assert_contains(request_finish(&r, "m", salt).data, sent);
    free(salt);
    free(sent);
    buf_free(&r.text);
}

static void assert_arguments_sent_as(const char *written, const char *expected)
{
    struct request r = start("{}", false);
    struct message m = {.role = CHAT_ASSISTANT};
    buf_add_text(&m.content, "\"}]\n");
    buf_add_text(&message_add_call(&m)->arguments, written);
    request_finish(&r, "m", NULL);
    request_add(&r, &m);
    json_t *body = json_loads(request_finish(&r, "m", NULL).data, 0, NULL);
    const char *content, *sent;
    assert_int_equal(json_unpack(body, "{s[{} {ss s[{s{ss}}]}]}", "messages", "content", &content,
                                 "tool_calls", "function", "arguments", &sent),
                     0);
    assert_string_equal(content, "\"}]\n");
    assert_string_equal(sent, expected);
    json_decref(body);
    message_free(&m);
    buf_free(&r.text);
}

TEST(broken_arguments_do_not_go_back_to_the_server)
{
    assert_arguments_sent_as("{\"query\":  7}", "{\"query\":  7}");
    const char *const broken[] = {"{\"query\": \"statin", "null", "[]", ""};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_arguments_sent_as(broken[i], "{}");
}

TEST(only_openai_gets_the_newer_name_of_the_token_limit)
{
    assert_string_equal(request_token_limit_key("https://API.openai.com:443/v1"),
                        "max_completion_tokens");
    assert_string_equal(request_token_limit_key("http://localhost:8000/v1"), "max_tokens");
    assert_string_equal(request_token_limit_key("https://proxy.test/api.openai.com/v1"),
                        "max_tokens");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_tokens_only_standard_fields_are_sent),
        cmocka_unit_test(a_request_can_be_finished_again_with_another_model),
        cmocka_unit_test(a_long_salt_keeps_its_last_128_characters),
        cmocka_unit_test(broken_arguments_do_not_go_back_to_the_server),
        cmocka_unit_test(only_openai_gets_the_newer_name_of_the_token_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
