#include "tests/unit/replies.h"
#include "tests/unit/test.h"
#include "worker/model/history.h"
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
    json_t *history = json_pack("[o]", message_to_json(&m));
    history_restore(history, &(struct transcript){&m, 1, 1});
    assert_true(json_equal(json_array_get(history, 0),
                           json_array_get(json_object_get(body, "messages"), 1)));
    json_decref(history);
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

TEST(every_part_of_a_draw_changes_the_seed)
{
    const struct draw draws[] = {{0},         {.task = 1},    {.member = 1},
                                 {.turn = 1}, {.sampled = 1}, {.discarded = 1}};
    assert_int_equal(request_seed_for(7, draws[0]), 7);
    for (size_t i = 0; i < COUNT_OF(draws); i++) {
        assert_between(request_seed_for(7, draws[i]), 0, INT32_MAX);
        for (size_t j = 0; j < COUNT_OF(draws); j++) {
            assert_true(i == j || request_seed_for(7, draws[i]) != request_seed_for(7, draws[j]));
            assert_true(request_seed_for(7, draws[i]) != request_seed_for(8, draws[j]));
        }
    }
}

TEST(a_reply_goes_back_as_it_came_even_in_an_environments_history)
{
    static const char *const KEYS[] = {"reasoning", "reasoning_content"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        json_t *said = json_pack("{ss ss ss s[i] s[{ss ss s{ss ss} s{si}}]}", "role", "assistant",
                                 "content", "", KEYS[i], "Hm.", "reasoning_details", 1,
                                 "tool_calls", "id", "a", "type", "function", "function", "name",
                                 "f", "arguments", "{}", "extra_content", "google", 2);
        struct buf text = {0};
        buf_add_text(&text, "{\"choices\":[{\"message\":");
        json_write(&text, said);
        buf_add_text(&text, "}]}");
        struct reply reply;
        assert_null(parse_reply(&reply, buf_span(&text)));

        struct request r = start("{}", false);
        request_add(&r, &reply.message);
        json_t *body = json_loads(finish(&r, "m", NULL).data, 0, NULL);
        assert_true(json_equal(json_array_get(json_object_get(body, "messages"), 1), said));

        json_t *history = json_pack("[o]", message_to_json(&reply.message));
        history_restore(history, &(struct transcript){&reply.message, 1, 1});
        assert_true(json_equal(json_array_get(history, 0), said));
        json_decref(history);
        json_decref(body);
        json_decref(said);
        reply_free(&reply);
        buf_free(&r.text);
        buf_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_tokens_only_standard_fields_are_sent),
        cmocka_unit_test(a_request_can_be_finished_again_with_another_model),
        cmocka_unit_test(a_long_salt_keeps_its_last_128_characters),
        cmocka_unit_test(broken_arguments_do_not_go_back_to_the_server),
        cmocka_unit_test(the_token_limit_is_sent_once_under_the_name_that_the_server_wants),
        cmocka_unit_test(every_part_of_a_draw_changes_the_seed),
        cmocka_unit_test(a_reply_goes_back_as_it_came_even_in_an_environments_history),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
