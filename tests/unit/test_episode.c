/* What the engine promises an episode, and the requests that it makes for one. */
#include "tests/unit/fleet.h"
#include "tests/unit/test.h"

static struct {
    unsigned starts, closes, scores;
    bool rewrites, fails;
} seen;

static bool ask_once(struct episode *e, const char *body)
{
    if (!e->exchange.reply)
        env_exchange_ask(&e->exchange, &FLEET_SERVICE, span_of(body));
    return !e->exchange.reply;
}

static void say(struct episode *e, const char *text)
{
    buf_add_text(&transcript_add(&e->completion, CHAT_USER)->content, text);
}

static enum env_status start(struct episode *e, __attribute__((unused)) struct error *err)
{
    seen.starts += !e->exchange.reply;
    if (ask_once(e, "\"start\""))
        return ENV_CALL;
    say(e, "begin");
    return ENV_DONE;
}

static enum env_status step(struct episode *e, struct error *err)
{
    if (ask_once(e, "\"step\""))
        return ENV_CALL;
    if (seen.fails) {
        error_set(err, ERROR_FAILED, "the game broke");
        return ENV_FAILED;
    }
    e->has_ended = e->completion.count > 2;
    if (!e->has_ended && seen.rewrites)
        e->history = prompt_of("", span_of("summary"));
    if (!e->has_ended)
        say(e, "again");
    return ENV_DONE;
}

/* 1 for the longest of the group. */
static enum env_status score(struct episode *const *group, size_t size, size_t index,
                             __attribute__((unused)) struct error *err)
{
    seen.scores++;
    group[index]->score.reward = 1;
    for (size_t i = 0; i < size; i++) {
        assert_true(group[i]->has_ended);
        if (group[i]->output_tokens > group[index]->output_tokens)
            group[index]->score.reward = 0;
    }
    return ENV_DONE;
}

static enum env_status close_episode(struct episode *e)
{
    seen.closes += !e->exchange.reply;
    return ask_once(e, "\"close\"") ? ENV_CALL : ENV_DONE;
}

static const struct episode_type GAME = {
    .start = start, .step = step, .score = score, .close = close_episode};

static int set_up(__attribute__((unused)) void **state)
{
    memset(&seen, 0, sizeof seen);
    fleet_start(2, &GAME);
    return 0;
}

static void assert_all_closed(void)
{
    fleet_pass(1000);
    assert_int_equal(seen.starts, FLEET_GROUP_SIZE);
    assert_int_equal(seen.closes, FLEET_GROUP_SIZE);
}

TEST(each_call_may_be_remote_and_the_score_sees_the_whole_group)
{
    fleet_run(1, 1);
    assert_all_closed();
    assert_int_equal(fleet.service.requests, 4 * FLEET_GROUP_SIZE);
    assert_int_equal(fleet.reward, 1);
    assert_span(buf_span(&fleet.last_request),
                "{\"messages\":[{\"role\":\"user\",\"content\":\"question\"},{\"role\":\"user\","
                "\"content\":\"begin\"},"
                "{\"role\":\"assistant\",\"content\":\"hi\"},{\"role\":\"user\",\"content\":"
                "\"again\"}],\"model\":\"m\"}");
}

TEST(a_group_stays_on_one_replica)
{
    fleet_run(1, 1);
    assert_int_equal(fleet.replicas[0].requests * fleet.replicas[1].requests, 0);
}

TEST(a_replaced_history_is_all_that_the_model_sees)
{
    seen.rewrites = true;
    fleet_run(1, 1);
    assert_span(buf_span(&fleet.last_request),
                "{\"messages\":[{\"role\":\"user\",\"content\":\"summary\"}],\"model\":\"m\"}");
}

TEST(later_turns_name_the_newest_model_and_keep_the_groups_salt)
{
    engine_set_policy(fleet.engine, 1, "old", "salt-1");
    fleet_start_group();
    fleet_pass(500);
    engine_set_policy(fleet.engine, 2, "new", "salt-2");
    fleet_run(0, 0);
    assert_contains(buf_text(&fleet.last_request), "\"model\":\"new\",\"cache_salt\":\"salt-1\"}");
}

TEST(a_failed_step_gives_no_reward_and_closes_every_episode)
{
    seen.fails = true;
    fleet_run(1, 1);
    assert_all_closed();
    assert_int_equal(fleet.outcomes[GROUP_ERROR], 1);
    assert_string_equal(fleet.reason.text, "the game broke");
    assert_int_equal(seen.scores, 0);
}

TEST(cancelling_drops_the_generations_and_closes_every_episode)
{
    struct group *group = fleet_start_group();
    fleet_pass(500);
    engine_cancel(group);
    assert_all_closed();
    assert_int_equal(fleet.replicas[0].abandoned + fleet.replicas[1].abandoned, FLEET_GROUP_SIZE);
    assert_int_equal(fleet.service.requests, 2 * FLEET_GROUP_SIZE);
}

TEST(a_close_that_fails_costs_the_group_nothing)
{
    fleet.service.status = 500;
    fleet.service.only = "close";
    fleet_run(1, 1);
    assert_all_closed();
    assert_int_equal(fleet.outcomes[GROUP_SCORED], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_call_may_be_remote_and_the_score_sees_the_whole_group,
                                        set_up, fleet_stop),
        cmocka_unit_test_setup_teardown(a_group_stays_on_one_replica, set_up, fleet_stop),
        cmocka_unit_test_setup_teardown(a_replaced_history_is_all_that_the_model_sees, set_up,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(later_turns_name_the_newest_model_and_keep_the_groups_salt,
                                        set_up, fleet_stop),
        cmocka_unit_test_setup_teardown(a_failed_step_gives_no_reward_and_closes_every_episode,
                                        set_up, fleet_stop),
        cmocka_unit_test_setup_teardown(cancelling_drops_the_generations_and_closes_every_episode,
                                        set_up, fleet_stop),
        cmocka_unit_test_setup_teardown(a_close_that_fails_costs_the_group_nothing, set_up,
                                        fleet_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
