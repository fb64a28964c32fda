#include "tests/unit/replies.h"
#include "tests/unit/test.h"

static const char VLLM[] = VLLM_REPLY("1,2", SAYS_HI, "stop", "30,31", TWO_ENTRIES);
static const char SGLANG[] =
    "{\"choices\":[{\"message\":{\"content\":\"hi\",\"reasoning_content\":null,\"tool_calls\":null}"
    ","
    "\"logprobs\":{\"content\":[" TWO_ENTRIES "]},\"finish_reason\":\"stop\",\"matched_stop\":2,"
    "\"prompt_token_ids\":[1,2],\"response_token_ids\":[30,31]}],\"metadata\":{\"a\":{}}}";
static const char LLAMA[] = LLAMA_REPLY("2", "2");
static const char HOSTED[] =
    "{\"choices\":[{\"message\":{\"content\":\"hi\",\"refusal\":null},\"logprobs\":null}],"
    "\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3,\"prompt_tokens_details\":{}}}";

static struct reply parsed(const char *text)
{
    struct reply reply;
    assert_null(parse_reply(&reply, span_of(text)));
    return reply;
}

static void assert_refused(struct span text)
{
    struct reply reply;
    if (!parse_reply(&reply, text))
        fail_msg("accepted %.*s", SPAN_ARGS(text));
    reply_free(&reply);
}

TEST(each_dialect_gives_the_same_tokens)
{
    const char *const dialects[] = {VLLM, SGLANG, LLAMA};
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        struct reply reply = parsed(dialects[i]);
        assert_span(buf_span(&reply.message.content), "hi");
        assert_array(reply.ids, uint32_t, 30, 31);
        assert_array(reply.logprobs, float, -0.5F, -1.5F);
        assert_int_equal(reply.ids_came_with_logprobs, dialects[i] == LLAMA);
        if (dialects[i] != LLAMA)
            assert_array(reply.prompt_ids, uint32_t, 1, 2);
        reply_free(&reply);
    }
}

TEST(a_hosted_reply_has_counts_and_no_tokens)
{
    struct reply reply = parsed(HOSTED);
    assert_int_equal(reply.input_tokens, 7);
    assert_int_equal(reply.output_tokens, 3);
    assert_int_equal(reply.ids.size + reply.logprobs.size + reply.prompt_ids.size, 0);
    reply_free(&reply);
}

TEST(a_reply_cut_at_any_byte_is_refused)
{
    const char *const dialects[] = {VLLM, SGLANG, LLAMA, HOSTED};
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        for (size_t size = 0; size < strlen(dialects[i]); size++)
            assert_refused((struct span){dialects[i], size});
}

TEST(other_documents_are_refused)
{
    const char *const texts[] = {
        "<html>Bad gateway</html>",
        "[]",
        "{\"choices\":[]}",
        "{\"error\":{\"message\":\"busy\"}}",
        "{\"choices\":[{\"message\":{\"content\":7}}]}",
        "{\"choices\":[{\"message\":{\"content\":\"\xff\"}}]}",
        VLLM_REPLY("1", SAYS_HI, "stop", "-1", ENTRY("-1")),
        VLLM_REPLY("1", SAYS_HI, "stop", "4294967296", ENTRY("-1")),
        VLLM_REPLY("null", SAYS_HI, "stop", "3", ENTRY("-1")),
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_refused(span_of(texts[i]));
}

TEST(only_a_finished_reply_counts_as_finished)
{
    static const struct {
        const char *reason;
        enum finish finish;
    } CASES[] = {
        {"stop", FINISH_STOP},
        {"tool_calls", FINISH_STOP},
        {"length", FINISH_LENGTH},
        {"repetition", FINISH_REPETITION},
        {"abort", FINISH_ABORTED},
        {"error", FINISH_BROKEN},
        {"insufficient_system_resource", FINISH_BROKEN},
        {"server_interrupted", FINISH_BROKEN},
        {"content_filter", FINISH_FILTERED},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char *text = mem_printf(VLLM_REPLY("1", SAYS_HI, "%s", "", ""), CASES[i].reason);
        struct reply reply = parsed(text);
        assert_int_equal(reply.finish, CASES[i].finish);
        reply_free(&reply);
        free(text);
    }
}

TEST(reasoning_sent_under_both_names_is_kept_once)
{
    struct reply reply =
        parsed("{\"choices\":[{\"message\":{\"reasoning\":\"hm\",\"reasoning_content\":\"hm\","
               "\"content\":[{\"type\":\"text\",\"text\":\"a\\u0000\"},{\"type\":\"text\",\"text\":"
               "\"b\"}]}}]}");
    assert_span(buf_span(&reply.message.reasoning), "hm");
    assert_array(reply.message.content, char, 'a', '\0', 'b');
    reply_free(&reply);
}

TEST(tool_calls_keep_their_arguments_as_written)
{
    struct reply reply = parsed(
        "{\"choices\":[{\"message\":{\"content\":null,\"tool_calls\":["
        "{\"id\":\"a\",\"function\":{\"name\":\"f\",\"arguments\":\"{\\\"q\\\": \\\"sta\"}},"
        "{\"id\":null,\"index\":1,\"function\":{\"arguments\":{\"q\":1},\"name\":\"g\"}}]}}]}");
    assert_int_equal(reply.message.call_count, 2);
    assert_span(buf_span(&reply.message.calls[0].arguments), "{\"q\": \"sta");
    assert_span(buf_span(&reply.message.calls[1].id), "");
    assert_span(buf_span(&reply.message.calls[1].name), "g");
    assert_span(buf_span(&reply.message.calls[1].arguments), "{\"q\":1}");
    reply_free(&reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_dialect_gives_the_same_tokens),
        cmocka_unit_test(a_hosted_reply_has_counts_and_no_tokens),
        cmocka_unit_test(a_reply_cut_at_any_byte_is_refused),
        cmocka_unit_test(other_documents_are_refused),
        cmocka_unit_test(only_a_finished_reply_counts_as_finished),
        cmocka_unit_test(reasoning_sent_under_both_names_is_kept_once),
        cmocka_unit_test(tool_calls_keep_their_arguments_as_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
