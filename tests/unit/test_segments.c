#include "tests/unit/replies.h"
#include "tests/unit/test.h"
#include "worker/model/segments.h"

static enum fault fault_of(const char *text)
{
    struct reply reply;
    struct error why;
    assert_null(parse_reply(&reply, span_of(text)));
    enum fault fault = segments_check_sample(&reply, &why);
    reply_free(&reply);
    return fault;
}

static void add(struct rollout_record *record, const char *text)
{
    struct reply reply;
    assert_null(parse_reply(&reply, span_of(text)));
    segments_add(record, &reply);
    reply_free(&reply);
}

#define TURN(prompt_ids, ids) VLLM_REPLY(prompt_ids, SAYS_HI, "stop", ids, TWO_ENTRIES)

static enum fault fault_with_logprob(const char *logprob)
{
    char *text = mem_printf(
        VLLM_REPLY("1", SAYS_HI, "stop", "3,4,5", ENTRY("-1") "," ENTRY("%s") "," ENTRY("-2")),
        logprob);
    enum fault fault = fault_of(text);
    free(text);
    return fault;
}

TEST(an_unusable_logprob_is_never_taken)
{
    const char *const bad[] = {"null",     "NaN",     "-Infinity",
                               "Infinity", "1e999",   "-1e999",
                               "-9999",    "-9999.0", "-3.4028234663852886e+38",
                               "\"-1\"",   "0.5"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (fault_with_logprob(bad[i]) != FAULT_BAD_TOKENS)
            fail_msg("took %s", bad[i]);
}

TEST(a_certain_or_very_unlikely_token_is_sound)
{
    const char *const good[] = {"0", "-0.0", "1e-7", "-1.2e-40", "-87.5"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_int_equal(fault_with_logprob(good[i]), FAULT_NONE);
}

TEST(counts_that_disagree_are_damage)
{
    assert_int_equal(fault_of(TURN("1", "30,31,32")), FAULT_BAD_TOKENS);
    assert_int_equal(fault_of(TURN("1", "30")), FAULT_BAD_TOKENS);
    assert_int_equal(fault_of(LLAMA_REPLY("2", "3")), FAULT_BAD_TOKENS);
    assert_int_equal(fault_of(LLAMA_REPLY("2", "2")), FAULT_NONE);
}

TEST(missing_ids_or_logprobs_are_told_from_damage)
{
    assert_int_equal(fault_of(TURN("1", "")), FAULT_NO_TOKENS);
    assert_int_equal(fault_of(VLLM_REPLY("1", SAYS_HI, "stop", "30", "")), FAULT_NO_TOKENS);
}

TEST(a_turn_that_extends_the_last_joins_it_with_tool_output_masked)
{
    struct rollout_record record = {0};
    add(&record, TURN("1,2", "30,31"));
    add(&record, TURN("1,2,30,31,40", "50,51"));
    assert_int_equal(record.segment_count, 1);
    assert_array(record.segments[0].token_ids, uint32_t, 1, 2, 30, 31, 40, 50, 51);
    assert_array(record.segments[0].mask, uint8_t, 0, 0, 1, 1, 0, 1, 1);
    assert_array(record.segments[0].logprobs, float, 0, 0, -0.5F, -1.5F, 0, -0.5F, -1.5F);
    segments_free(&record);
}

TEST(retokenised_history_starts_a_second_segment)
{
    struct rollout_record record = {0};
    add(&record, TURN("1,2", "30,31"));
    add(&record, TURN("1,2,77,40", "50,51"));
    assert_int_equal(record.segment_count, 2);
    assert_array(record.segments[0].token_ids, uint32_t, 1, 2, 30, 31);
    assert_array(record.segments[1].token_ids, uint32_t, 1, 2, 77, 40, 50, 51);
    assert_array(record.segments[1].mask, uint8_t, 0, 0, 0, 0, 1, 1);
    assert_array(record.segments[1].logprobs, float, 0, 0, 0, 0, -0.5F, -1.5F);
    add(&record, TURN("1", "60,61"));
    assert_int_equal(record.segment_count, 3);
    segments_free(&record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unusable_logprob_is_never_taken),
        cmocka_unit_test(a_certain_or_very_unlikely_token_is_sound),
        cmocka_unit_test(counts_that_disagree_are_damage),
        cmocka_unit_test(missing_ids_or_logprobs_are_told_from_damage),
        cmocka_unit_test(a_turn_that_extends_the_last_joins_it_with_tool_output_masked),
        cmocka_unit_test(retokenised_history_starts_a_second_segment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
