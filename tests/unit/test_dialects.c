#include "base/json.h"
#include "tests/unit/replies.h"
#include "tests/unit/test.h"
#include "worker/model/dialects.h"
#include "worker/model/turn.h"

static enum fault judge(long status, const char *body, const char *const *headers,
                        struct error *why)
{
    return dialects_fault_of(&(struct http_reply){.status = status, .body = span_of(body)}, headers,
                             why);
}

TEST(statuses_and_messages_are_sorted)
{
    static const struct {
        long status;
        const char *body;
        enum fault fault;
    } CASES[] = {
        {200, "", FAULT_NONE},
        {307, "", FAULT_NOT_FOUND},
        {401, "", FAULT_DENIED},
        {402, "", FAULT_DENIED},
        {403, "{\"error\":{\"metadata\":{\"flagged_input\":\"x\"}}}", FAULT_FLAGGED},
        {404, "", FAULT_NOT_FOUND},
        {400, "model 'x' not found", FAULT_NOT_FOUND},
        {400, "Got LoRA adapter that has never been loaded: step-7", FAULT_NOT_FOUND},
        {429, "", FAULT_THROTTLED},
        {429, "{\"error\":{\"code\":\"insufficient_quota\"}}", FAULT_DENIED},
        {503, "", FAULT_UNAVAILABLE},
        {500, "Context size has been exceeded.", FAULT_ERROR},
        {500, "malformed_tool_call", FAULT_MALFORMED_CALL},
        {400, "temperature must be positive", FAULT_REJECTED},
        {400, "{\"param\":\"max_tokens\",\"code\":\"unsupported_parameter\"}", FAULT_OUTDATED},
        {400, "Input length (9 tokens) exceeds the maximum allowed length", FAULT_OVERFLOW},
        {400, "{\"error\":{\"type\":\"exceed_context_size_error\"}}", FAULT_OVERFLOW},
        {400, "The following requested LoRA adapters are not loaded: ['a']", FAULT_NOT_FOUND},
        {400, "Requested token count exceeds the model's maximum context length", FAULT_CROWDED},
        {400,
         "maximum context length is 9 tokens. However, you requested 8 output tokens and your "
         "prompt contains at least 2",
         FAULT_CROWDED},
        {400, "maximum context length is 9 tokens (2 in the messages, 8 in the completion)",
         FAULT_CROWDED},
        {400, "property 'reasoning_content' is unsupported", FAULT_REASONING_REFUSED},
        {200, "{\"error\":{\"code\":429,\"message\":\"later\"}}", FAULT_THROTTLED},
        {200, "{\"error\":{\"code\":400,\"message\":\"over the context length\"}}", FAULT_OVERFLOW},
        {200, "{\"choices\":[{\"error\":{\"code\":502}}]}", FAULT_UNAVAILABLE},
        {200, "{\"error\":\"busy\"}", FAULT_ERROR},
        {200, "{\"error\":null,\"choices\":[{\"message\":{\"error\":\"x\"}}]}", FAULT_NONE},
        {200, "{\"error\":{\"code\":0},\"choices\":[{\"finish_reason\":\"stop\"}]}", FAULT_NONE},
        {413, "<html>Request Entity Too Large</html>", FAULT_REJECTED},
    };
    struct error why;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        if (judge(CASES[i].status, CASES[i].body, NULL, &why) != CASES[i].fault)
            fail_msg("%ld %s", CASES[i].status, CASES[i].body);
}

TEST(failures_without_a_reply_are_sorted)
{
    static const struct {
        struct http_reply reply;
        enum fault fault;
    } CASES[] = {
        {{.failure = "reset"}, FAULT_ERROR},
        {{.failure = "", .too_large = true}, FAULT_REJECTED},
        {{.failure = "", .untrusted = true}, FAULT_DENIED},
        {{.failure = "", .unreachable = true}, FAULT_UNREACHABLE},
        {{.failure = "", .timed_out = true}, FAULT_TIMEOUT},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(dialects_fault_of(&CASES[i].reply, NULL, &(struct error){0}),
                         CASES[i].fault);
}

static enum fault take(struct turn *t, const char *text)
{
    struct error why;
    struct span body = padded(span_of(text));
    t->options.tokens = true;
    enum fault fault = turn_take(t, body, &why);
    free((void *)body.data);
    return fault;
}

/* Returns the reply's text, which the caller frees. Skips the test if there are no recordings. */
static char *recorded(const char *name, size_t index, long *status)
{
    const char *folder = getenv("ROLLQ_TEST_DATA");
    char *path = mem_printf("%s/cases/vllm/%s.json", folder ? folder : "", name);
    json_t *exchanges = json_load_file(path, 0, NULL), *exchange = json_array_get(exchanges, index);
    free(path);
    if (!exchanges)
        skip();
    *status = (long)json_integer_value(json_object_get(exchange, "status"));
    char *text = json_dumps(json_object_get(exchange, "reply"), 0);
    json_decref(exchanges);
    return text;
}

TEST(the_replies_of_a_real_vllm_are_sorted)
{
    static const struct {
        const char *name;
        size_t index;
        enum fault fault;
    } CASES[] = {
        {"chat", 0, FAULT_NONE},
        {"tool-call", 0, FAULT_NONE},
        {"tool-call-cut", 0, FAULT_NONE},
        {"turn-two", 3, FAULT_NONE},
        {"pause-keep", 0, FAULT_NONE},
        {"load", 1, FAULT_NO_TOKENS},
        {"chat-token-in", 2, FAULT_REJECTED},
        {"overflow-exactly-full", 0, FAULT_OVERFLOW},
        {"overflow-exactly-full", 1, FAULT_OVERFLOW},
        {"overflow-max-tokens", 1, FAULT_LIMIT_TOO_HIGH},
        {"overflow-prompt", 0, FAULT_OVERFLOW},
        {"overflow-prompt", 1, FAULT_OVERFLOW},
        {"overflow-prompt", 2, FAULT_OVERFLOW},
        {"overflow-prompt", 3, FAULT_OVERFLOW},
        {"overflow-prompt", 4, FAULT_OVERFLOW},
        {"pause-abort", 0, FAULT_UNAVAILABLE},
        {"pause-abort", 2, FAULT_UNAVAILABLE},
        {"pause-abort-queued", 0, FAULT_UNAVAILABLE},
        {"unknown-model", 0, FAULT_NOT_FOUND},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        long status;
        struct turn turn = {0};
        char *text = recorded(CASES[i].name, CASES[i].index, &status);
        enum fault fault = judge(status, text, NULL, &(struct error){0});
        fault = fault ? fault : take(&turn, text);
        if (fault != CASES[i].fault || turn.errand)
            fail_msg("%s %zu gave %s", CASES[i].name, CASES[i].index,
                     fault ? FAULTS[fault].name : "none");
        turn_reset(&turn);
        free(text);
    }
}

TEST(a_real_vllm_lists_its_context)
{
    long status;
    char *text = recorded("server", 1, &status);
    assert_int_equal(dialects_listed_context(span_of(text)), 2048);
    free(text);
}

TEST(llama_cpp_gives_prompt_ids_in_two_more_requests)
{
    struct turn t = {0};
    assert_int_equal(take(&t, LLAMA_REPLY("3", "2")), FAULT_NONE);
    assert_int_equal(take(&t, "{}"), FAULT_ERROR);
    assert_int_equal(take(&t, "{\"prompt\":\"<s>q\"}"), FAULT_NONE);
    struct buf body = {0};
    assert_span(turn_errand_body(&t, "m", span_of(""), &body),
                "{\"add_special\":true,\"parse_special\":true,\"content\":\"<s>q\"}");
    assert_int_equal(take(&t, "{\"tokens\":[7,-8,9]}"), FAULT_ERROR);
    assert_int_equal(take(&t, "{\"tokens\":[7,8,9]}"), FAULT_NONE);
    assert_null(t.errand);
    assert_array(t.reply.prompt_ids, uint32_t, 7, 8, 9);
    buf_free(&body);
    turn_reset(&t);
}

TEST(fetched_prompt_ids_must_be_as_many_as_the_model_read)
{
    struct turn t = {0};
    take(&t, LLAMA_REPLY("3", "2"));
    take(&t, "{\"prompt\":\"q\"}");
    assert_int_equal(take(&t, "{\"tokens\":[7,7,8,9]}"), FAULT_NO_TOKENS);
    assert_null(t.errand);
    turn_reset(&t);
}

TEST(only_openai_gets_the_newer_name_of_the_token_limit)
{
    assert_string_equal(dialects_limit_key("https://API.openai.com:443/v1"),
                        "max_completion_tokens");
    assert_null(dialects_limit_key("http://localhost:8000/v1"));
    assert_null(dialects_limit_key("https://proxy.test/api.openai.com/v1"));
}

TEST(the_servers_words_are_found_in_each_form)
{
    const char *const bodies[] = {"{\"error\":{\"message\":\"no\"}}",
                                  "{\"error\":\"no\"}",
                                  "{\"message\":\"no\"}",
                                  "{\"detail\":\"no\"}",
                                  "no\n",
                                  "[{\"error\":{\"message\":\"no\"}}]"};
    struct error why;
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        judge(400, bodies[i], NULL, &why);
        assert_string_equal(why.text, "HTTP 400: no");
    }
    judge(200, "{\"error\":{\"code\":502,\"message\":\"no\",\"metadata\":{\"raw\":\"why\"}}}", NULL,
          &why);
    assert_string_equal(why.text, "HTTP 502: no: why");
}

TEST(quoted_keys_and_header_values_are_blanked)
{
    const char *const headers[] = {"Authorization: Bearer sk-abc", "X-Team:  red99 ", "X-N: 1",
                                   NULL};
    struct error why;
    judge(401, "1 bad key sk-abc for red99 (Bearer sk-abc)", headers, &why);
    assert_string_equal(why.text, "HTTP 401: 1 bad key ****** for ***** (*************)");
}

/* Takes a reply to a request for at most 9 tokens. `choice` and `usage` are fields. */
static enum fault take_text(struct turn *t, const char *choice, const char *usage)
{
    char *text =
        mem_printf("{\"choices\":[{%s}],\"usage\":{\"prompt_tokens\":5,%s}}", choice, usage);
    struct span body = padded(span_of(text));
    t->limit = 9;
    enum fault fault = turn_take(t, body, &(struct error){0});
    free((void *)body.data);
    free(text);
    return fault;
}

#define SAYS(text, finish) "\"message\":{\"content\":\"" text "\"},\"finish_reason\":\"" finish "\""
#define CALLS(arguments)                                                                           \
    "\"message\":{\"tool_calls\":[{\"function\":{\"arguments\":\"" arguments                       \
    "\"}}]},\"finish_reason\":\"tool_calls\""
#define SAMPLED(count) "\"completion_tokens\":" #count

TEST(a_label_does_not_stand_against_the_counts)
{
    static const struct {
        const char *choice, *usage;
        enum fault fault;
        enum finish finish;
    } CASES[] = {
        {SAYS("", "stop"), SAMPLED(0), FAULT_ERROR, FINISH_STOP},
        {SAYS("", "length"), SAMPLED(0), FAULT_ERROR, FINISH_LENGTH},
        {SAYS("", "stop"), SAMPLED(1), FAULT_NONE, FINISH_STOP},
        {SAYS("A", "stop"), SAMPLED(0), FAULT_NONE, FINISH_STOP},
        {SAYS("", "length"), SAMPLED(0) ",\"total_tokens\":14", FAULT_NONE, FINISH_LENGTH},
        {CALLS("{"), SAMPLED(9), FAULT_NONE, FINISH_LENGTH},
        {CALLS("{"), SAMPLED(8), FAULT_NONE, FINISH_STOP},
        {CALLS("{}"), SAMPLED(9), FAULT_NONE, FINISH_STOP},
        {SAYS("A", "stop") ",\"matched_stop\":\"NaN happened\"", SAMPLED(2), FAULT_ERROR,
         FINISH_BROKEN},
        {SAYS("A", "content_filter"), SAMPLED(2), FAULT_FLAGGED, FINISH_FILTERED},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct turn t = {0};
        if (take_text(&t, CASES[i].choice, CASES[i].usage) != CASES[i].fault ||
            t.reply.finish != CASES[i].finish || t.discarded != (CASES[i].fault == FAULT_ERROR))
            fail_msg("%s %s", CASES[i].choice, CASES[i].usage);
        turn_reset(&t);
    }
}

TEST(a_stop_string_is_put_back_only_if_it_closes_something)
{
    static const struct {
        const char *choice, *content;
    } CASES[] = {
        {SAYS("<a>1", "stop") ",\"stop_reason\":\"</a>\"", "<a>1</a>"},
        {SAYS("<a n>1", "stop") ",\"matched_stop\":\"</a>\"", "<a n>1</a>"},
        {SAYS("<a>1", "stop"), "<a>1</a>"},
        {SAYS("boxed{1", "stop") ",\"stop_reason\":\"}\"", "boxed{1}"},
        {SAYS("```c 1", "stop"), "```c 1```"},
        {SAYS("<a>1", "stop") ",\"stop_reason\":null", "<a>1"},
        {SAYS("<a>1", "stop") ",\"stop_reason\":\"Q:\"", "<a>1"},
        {SAYS("<a>1</a>", "stop") ",\"stop_reason\":\"</a>\"", "<a>1</a>"},
        {SAYS("<a>1", "length"), "<a>1"},
        {SAYS("1", "stop"), "1"},
    };
    json_t *sampling = json_pack("{s[ssss]}", "stop", "Q:", "</a>", "}", "```");
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct turn t = {.options.sampling = sampling};
        assert_int_equal(take_text(&t, CASES[i].choice, SAMPLED(4)), FAULT_NONE);
        assert_span(buf_span(&t.reply.message.content), CASES[i].content);
        turn_reset(&t);
    }
    json_decref(sampling);
}

TEST(with_tokens_a_stop_string_is_put_back_only_if_the_server_names_it)
{
    json_t *sampling = json_pack("{ss}", "stop", "</a>");
    struct turn t = {.options = {.tokens = true, .sampling = sampling}};
    take_text(&t, SAYS("<a>1", "stop"), SAMPLED(4));
    assert_span(buf_span(&t.reply.message.content), "<a>1");
    take_text(&t, SAYS("<a>1", "stop") ",\"stop_reason\":\"</a>\"", SAMPLED(4));
    assert_span(buf_span(&t.reply.message.content), "<a>1</a>");
    turn_reset(&t);
    json_decref(sampling);
}

TEST(room_is_read_only_from_an_exact_count)
{
    static const struct {
        const char *message;
        uint64_t room;
    } CASES[] = {
        {"context length of 90 tokens. You requested a total of 110 tokens: 60 tokens from", 29},
        {"context length is 90 tokens. However, you requested 110 tokens (60 in the messages", 29},
        {"context length is 90 tokens and your request has 60 input tokens (50 > 90 - 60)", 29},
        {"context length is 90 tokens. However, you requested 50 output tokens and your prompt "
         "contains 60 input tokens, for a total of 110 tokens",
         29},
        {"context length is 90 tokens. However, you requested 50 output tokens and your prompt "
         "contains at least 41 input tokens, for a total of at least 91 tokens",
         0},
        {"context length is 90 tokens. However, you requested about 110 tokens", 0},
        {"context length of 90 tokens. You requested a total of 140 tokens", 0},
        {"a total of 110 tokens", 0},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(dialects_read_crowding(span_of(CASES[i].message), 50).room, CASES[i].room);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statuses_and_messages_are_sorted),
        cmocka_unit_test(failures_without_a_reply_are_sorted),
        cmocka_unit_test(the_replies_of_a_real_vllm_are_sorted),
        cmocka_unit_test(a_real_vllm_lists_its_context),
        cmocka_unit_test(llama_cpp_gives_prompt_ids_in_two_more_requests),
        cmocka_unit_test(fetched_prompt_ids_must_be_as_many_as_the_model_read),
        cmocka_unit_test(only_openai_gets_the_newer_name_of_the_token_limit),
        cmocka_unit_test(the_servers_words_are_found_in_each_form),
        cmocka_unit_test(quoted_keys_and_header_values_are_blanked),
        cmocka_unit_test(a_label_does_not_stand_against_the_counts),
        cmocka_unit_test(a_stop_string_is_put_back_only_if_it_closes_something),
        cmocka_unit_test(with_tokens_a_stop_string_is_put_back_only_if_the_server_names_it),
        cmocka_unit_test(room_is_read_only_from_an_exact_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
