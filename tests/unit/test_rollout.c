#include "envs/bio_search/tools.h"
#include "envs/env_type.h"
#include "tests/unit/replies.h"
#include "tests/unit/test.h"
#include "worker/engine/rollout.h"

#define CALLS(name, arguments)                                                                     \
    "{\"tool_calls\":[{\"function\":{\"name\":\"" name "\",\"arguments\":\"" arguments "\"}}]}"
#define FIRST_TURN(message, finish) VLLM_REPLY("1,2", message, finish, "30,31", TWO_ENTRIES)
#define SEARCHES FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "{\\\"query\\\":\\\"statin\\\"}"), "tool_calls")
#define ANSWERS                                                                                    \
    VLLM_REPLY("1,2,30,31,40", "{\"content\":\"\\\\boxed{yes}\"}", "stop", "50,51", TWO_ENTRIES)

static struct job job;
static struct rollout r;
static struct error why;

static bool ignore_example(__attribute__((unused)) void *arg,
                           __attribute__((unused)) json_t *example,
                           __attribute__((unused)) struct error *err)
{
    return true;
}

static void start(void)
{
    static struct buf opening;
    buf_truncate(&opening, 0);
    request_write_opening(&opening, json_object_get(job.example, "prompt"), env_tools(job.env),
                          NULL, true);
    rollout_free(&r);
    rollout_start(&r, &job, buf_span(&opening), NULL, &why);
}

static int set_up(__attribute__((unused)) void **state)
{
    why = (struct error){0};
    json_t *table = json_pack("{ss}", "data", "sample");
    struct fields args = fields_of_json(table, "args", &why);
    job = (struct job){
        .env = env_open("bio-search-l2", &args, "."),
        .example = json_pack("{so ss s{}}", "prompt", prompt_of("", span_of("q")), "answer", "yes",
                             "info"),
        .max_turns = 3,
        .tokens = true,
    };
    json_decref(table);
    r = (struct rollout){0};
    bool ok = env_load(job.env, ENV_TRAIN, ignore_example, NULL, &why);
    start();
    return !ok;
}

static int tear_down(__attribute__((unused)) void **state)
{
    rollout_free(&r);
    json_decref(job.example);
    json_decref((json_t *)job.truncation_reward);
    env_free(job.env);
    return 0;
}

static void score_if_stopped(void)
{
    static struct episode *const group[] = {&r.episode};
    if (r.need != NEED_GROUP)
        return;
    rollout_score(&r, group, 1, 0, &why);
    assert_true(rollout_settle(&r, &why));
}

static void take(const char *text, enum need next)
{
    struct reply reply;
    assert_null(parse_reply(&reply, span_of(text)));
    rollout_take_reply(&r, &reply, &why);
    reply_free(&reply);
    score_if_stopped();
    assert_int_equal(r.need, next);
}

static const char *body(void)
{
    return rollout_body(&r, &(struct request_closing){.model = "m"}).data;
}

TEST(a_tool_turn_and_an_answer_make_one_scored_segment)
{
    take(SEARCHES, NEED_MODEL);
    assert_contains(body(), "\"tool_call_id\":\"call_1_0\"");
    take(ANSWERS, NEED_NOTHING);
    assert_true(r.record.reward == 1);
    assert_int_equal(r.record.stop, STOP_ANSWERED);
    assert_int_equal(r.record.completion.count, 3);
    assert_int_equal(r.record.input_tokens, 7);
    assert_int_equal(r.record.output_tokens, 4);
    assert_int_equal(r.record.segment_count, 1);
    assert_array(r.record.segments[0].mask, uint8_t, 0, 0, 1, 1, 0, 1, 1);
}

TEST(a_broken_tool_call_gets_an_error_and_stays_trainable)
{
    const char *const replies[] = {
        FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "{\\\"query\\\": \\\"statin"), "tool_calls"),
        FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "null"), "tool_calls"),
        FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "[]"), "tool_calls"),
        FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "{\\\"query\\\": 7}"), "tool_calls"),
        FIRST_TURN(CALLS("no_such_tool", "{}"), "tool_calls"),
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        start();
        take(replies[i], NEED_MODEL);
        assert_contains(buf_text(&r.record.completion.messages[1].content), "error");
        take(ANSWERS, NEED_NOTHING);
        assert_array(r.record.segments[0].token_ids, uint32_t, 1, 2, 30, 31, 40, 50, 51);
    }
}

TEST(overflow_after_a_turn_keeps_that_turn_as_truncated)
{
    job.truncation_reward = json_real(-1);
    assert_false(rollout_take_overflow(&r));
    take(SEARCHES, NEED_MODEL);
    assert_true(rollout_take_overflow(&r));
    score_if_stopped();
    assert_int_equal(r.need, NEED_NOTHING);
    assert_int_equal(r.record.stop, STOP_CONTEXT);
    assert_true(r.record.reward == -1);
    assert_array(r.record.segments[0].token_ids, uint32_t, 1, 2, 30, 31);
}

TEST(a_call_in_a_reply_that_was_cut_off_is_not_run)
{
    take(FIRST_TURN(CALLS(BIO_SEARCH_TOOL, "{}"), "length"), NEED_NOTHING);
    assert_int_equal(r.record.stop, STOP_MAX_TOKENS);
    assert_int_equal(r.record.completion.count, 1);
}

TEST(running_out_of_turns_is_scored)
{
    take(SEARCHES, NEED_MODEL);
    take(SEARCHES, NEED_MODEL);
    take(SEARCHES, NEED_NOTHING);
    assert_int_equal(r.record.stop, STOP_MAX_TURNS);
    assert_true(r.record.reward == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_tool_turn_and_an_answer_make_one_scored_segment, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_broken_tool_call_gets_an_error_and_stays_trainable,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(overflow_after_a_turn_keeps_that_turn_as_truncated, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_call_in_a_reply_that_was_cut_off_is_not_run, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(running_out_of_turns_is_scored, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
