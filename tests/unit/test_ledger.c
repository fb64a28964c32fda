#include "tests/unit/test.h"

#include "proto/store/ledger.h"

/* A NULL `cause` leaves the field out, as the first release did. */
static enum ending ending_of(const char *outcome, const char *reason, const char *cause)
{
    struct resp_command fields =
        RESP("seq", "1", "outcome", outcome, "reason", reason, cause ? "cause" : NULL, cause);
    struct buf bytes = {0};
    buf_add_text(&bytes, "*2\r\n$3\r\n1-0\r\n");
    resp_write_take(&bytes, &fields);
    redisReader *reader = redisReaderCreate();
    void *reply = NULL;
    redisReaderFeed(reader, bytes.data, bytes.size);
    assert_int_equal(redisReaderGetReply(reader, &reply), REDIS_OK);
    struct ledger_entry entry;
    assert_true(ledger_entry_parse(&entry, reply));
    freeReplyObject(reply);
    redisReaderFree(reader);
    buf_free(&bytes);
    return entry.ending;
}

TEST(the_cause_decides_whatever_the_reason_says)
{
    assert_int_equal(ending_of("cancelled", "busy (attempt 1 of 4)", ""), ENDING_CANCELLED);
    assert_int_equal(ending_of("failed", "the prompt is too long", "error"), ENDING_ERROR);
    assert_int_equal(ending_of("filtered", "all right", "all_wrong"), ENDING_ALL_WRONG);
    assert_int_equal(ending_of("failed", "", "too_long"), ENDING_TOO_LONG);
    assert_int_equal(ending_of("failed", "", "from_a_later_release"), ENDING_FAILED);
}

TEST(entries_of_the_first_release_get_their_cause)
{
    static const struct {
        const char *outcome, *reason;
        enum ending ending;
    } CASES[] = {
        {"delivered", "", ENDING_DELIVERED},
        {"cancelled", "its worker handed it back", ENDING_CANCELLED},
        {"cancelled", "HTTP 503: busy (attempt later)", ENDING_CANCELLED},
        {"cancelled", "HTTP 500 (internal) (attempt 1 of 4)", ENDING_ERROR},
        {"failed", "its worker fell silent (attempt 4 of 4)", ENDING_CRASH},
        {"failed", "the prompt is too long: 9 tokens", ENDING_TOO_LONG},
        {"filtered", "all right", ENDING_ALL_RIGHT},
        {"filtered", "all wrong", ENDING_ALL_WRONG},
        {"filtered", "all unparsable", ENDING_ALL_UNPARSABLE},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(ending_of(CASES[i].outcome, CASES[i].reason, NULL), CASES[i].ending);
}

TEST(a_task_keeps_the_stored_form_of_format_1)
{
    struct task_info task;
    assert_true(task_info_parse(&task, "7 6 5 4 3 2 1"));
    assert_true(task.source == 7 && task.example == 6 && task.step == 5 && task.version == 4 &&
                task.attempts == 3 && task.crashes == 2 && task.held);
    struct resp_command command = {0};
    task_info_add(&command, &task);
    assert_span(buf_span(&command.arguments), "$13\r\n7 6 5 4 3 2 1\r\n");
    buf_free(&command.arguments);
    assert_false(task_info_parse(&task, "7 6 5 4 3 2"));
    assert_false(task_info_parse(&task, "7 -6 5 4 3 2 1"));
    assert_false(task_info_parse(&task, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cause_decides_whatever_the_reason_says),
        cmocka_unit_test(entries_of_the_first_release_get_their_cause),
        cmocka_unit_test(a_task_keeps_the_stored_form_of_format_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
