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

static struct span finish(struct request *r, const char *model, const char *salt)
{
    return request_finish(r, &(struct request_closing){.model = model, .cache_salt = salt});
}

TEST(the_token_limit_is_sent_once_under_the_name_that_the_server_wants)
{
    struct request r = start("{\"max_tokens\":9}", false);
    struct request_closing closing = {.model = "m", .limit_key = REQUEST_NEW_LIMIT_KEY, .limit = 9};
    assert_span(request_finish(&r, &closing),
                "{\"messages\":[{\"role\":\"user\",\"content\":\"q\"}],"
                "\"model\":\"m\",\"max_completion_tokens\":9}");
    buf_free(&r.text);
}

TEST(without_tokens_only_standard_fields_are_sent)
{
    struct request r = start("{\"top_p\":0.5}", false);
    assert_span(
        finish(&r, "m", NULL),
        "{\"top_p\":0.5,\"messages\":[{\"role\":\"user\",\"content\":\"q\"}],\"model\":\"m\"}");
    buf_free(&r.text);
}

TEST(a_request_can_be_finished_again_with_another_model)
{
    struct request r = start("{}", true);
    finish(&r, "a long old name", "old");
    assert_span(finish(&r, "m\"", "s"),
                "{\"logprobs\":true,\"return_token_ids\":true,\"return_prompt_token_ids\":true,"
                "\"messages\":[{\"role\":\"user\",\"content\":\"q\"}],\"model\":\"m\\\"\",\"cache_"
                "salt\":\"s\"}");
    buf_free(&r.text);
}

TEST(a_long_salt_keeps_its_last_128_characters)
{
    struct request r = start("{}", true);
    char *salt = mem_printf("%0200d", 7), *sent = mem_printf(":\"%0128d\"}", 7);
    assert_contains(finish(&r, "m", salt).data, sent);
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
    finish(&r, "m", NULL);
    request_add(&r, &m);
    json_t *body = json_loads(finish(&r, "m", NULL).data, 0, NULL);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_tokens_only_standard_fields_are_sent),
        cmocka_unit_test(a_request_can_be_finished_again_with_another_model),
        cmocka_unit_test(a_long_salt_keeps_its_last_128_characters),
        cmocka_unit_test(broken_arguments_do_not_go_back_to_the_server),
        cmocka_unit_test(the_token_limit_is_sent_once_under_the_name_that_the_server_wants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
