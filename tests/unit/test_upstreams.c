#include "tests/unit/fleet_plain.h"

static enum env_status score_remotely(struct episode *const *group, size_t size, size_t index,
                                      struct error *err)
{
    struct env_exchange *exchange = &group[index]->exchange;
    if (exchange->reply)
        return score(group, size, index, err);
    env_exchange_ask(exchange, &FLEET_SERVICE, span_of("{}"));
    return ENV_CALL;
}

static const struct episode_type REMOTELY_SCORED = {.step = end, .score = score_remotely};

static unsigned generations(void)
{
    unsigned count = 0;
    for (size_t i = 0; i < FLEET_MAX_REPLICAS; i++)
        count += fleet.replicas[i].requests;
    return count;
}

static void assert_nothing_lost(unsigned groups)
{
    assert_all_right(groups);
    assert_int_equal(fleet.times_set_aside, 0);
    assert_int_equal(generations(), groups * FLEET_GROUP_SIZE);
}

TEST(a_healthy_fleet_with_ten_minute_replies_loses_nothing)
{
    fleet_start(4, &PLAIN);
    fleet.min_tokens = fleet.max_tokens = 10 * MINUTE / 20;
    fleet_run(16, 8);
    assert_nothing_lost(16);
}

TEST(long_replies_among_short_ones_are_no_sickness)
{
    fleet_start(4, &PLAIN);
    fleet_run(40, 8);
    fleet.min_tokens = fleet.max_tokens = 10 * MINUTE / 20;
    fleet_start_group();
    fleet.min_tokens = fleet.max_tokens = 100;
    fleet_run(1000, 4);
    assert_nothing_lost(1041);
}

TEST(a_single_replica_is_waited_for_however_it_crawls)
{
    fleet_start(1, &PLAIN);
    fleet_run(8, 4);
    fleet.replicas[0].token_ms = 6000;
    fleet_start_group();
    fleet.replicas[0].is_frozen = true;
    fleet_pass(10 * MINUTE);
    fleet.replicas[0].is_frozen = false;
    fleet_run(4, 4);
    assert_nothing_lost(13);
}

TEST(a_fleet_whose_requests_all_queue_loses_nothing)
{
    fleet_start(4, &PLAIN);
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].slots = 2;
    fleet_run(100, 40);
    assert_nothing_lost(100);
}

TEST(a_fleet_paused_for_new_weights_loses_nothing)
{
    fleet_start(4, &PLAIN);
    fleet_run(20, 8);
    for (size_t i = 0; i < 8; i++)
        fleet_start_group();
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].is_frozen = true;
    fleet_pass(2 * MINUTE);
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].is_frozen = false;
    fleet_run(20, 8);
    assert_nothing_lost(48);
}

/* Replica 0 of four falls sick in the middle of a run, and later recovers. */
static void survive(struct server sick, const char *cause)
{
    fleet_start(4, &PLAIN);
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].lists_context = sick.lists_context;
    for (size_t i = 0; sick.context && i < 4; i++)
        fleet.replicas[i].context = 4096;
    struct server well = fleet.replicas[0];
    fleet_run(40, 8);
    sick.token_ms = sick.token_ms ? sick.token_ms : well.token_ms;
    fleet.replicas[0] = sick;
    assert_between(fleet_run(16, 8), 0, 30 * SECOND);
    assert_string_equal(fleet_cause(0), cause);
    assert_between(fleet_run(400, 8), 0, 400 / 8 * 3 * SECOND * 11 / 10);
    fleet.replicas[0] = well;
    fleet_run(400, 8);
    assert_string_equal(fleet_cause(0), "");
    assert_between(fleet.replicas[0].requests, 200, 500);
    assert_all_right(856);
}

TEST(a_frozen_replica_is_set_aside_and_its_work_moves)
{
    survive((struct server){.is_frozen = true}, "slow");
}

TEST(a_replica_twenty_times_slower_is_set_aside)
{
    survive((struct server){.token_ms = 400}, "slow");
}

TEST(a_replica_that_is_down_is_set_aside)
{
    survive((struct server){.is_down = true}, "unreachable");
}

TEST(a_replica_without_the_model_is_set_aside)
{
    survive((struct server){.status = 404}, "not_found");
}

TEST(a_replica_that_refuses_what_peers_take_is_set_aside)
{
    survive((struct server){.status = 400}, "rejected");
}

TEST(a_replica_that_fails_all_but_probes_is_set_aside)
{
    survive((struct server){.status = 500, .only = "question"}, "error");
}

TEST(a_replica_with_the_wrong_key_is_set_aside)
{
    survive((struct server){.status = 401}, "denied");
}

TEST(a_prompt_that_fits_a_peer_is_not_too_long)
{
    survive((struct server){.context = FLEET_PROMPT_TOKENS}, "short_context");
}

TEST(a_shorter_context_truncates_no_rollout)
{
    survive((struct server){.context = 60}, "short_context");
}

TEST(a_shorter_context_that_is_listed_truncates_no_rollout)
{
    survive((struct server){.context = 60, .lists_context = true}, "short_context");
}

TEST(a_frozen_replica_is_found_long_before_its_peers_finish)
{
    fleet_start(4, &PLAIN);
    fleet.min_tokens = fleet.max_tokens = 10 * MINUTE / 20;
    for (size_t i = 0; i < 8; i++)
        fleet_start_group();
    fleet_pass(MINUTE);
    fleet.replicas[0].is_frozen = true;
    fleet_pass(15 * SECOND);
    assert_string_equal(fleet_cause(0), "silent");
    assert_between(fleet_run(0, 0), 0, 10 * MINUTE);
    assert_all_right(8);
}

TEST(a_context_that_the_fleet_shares_truncates_with_few_second_opinions)
{
    fleet_start(4, &PLAIN);
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].context = FLEET_PROMPT_TOKENS + 100;
    fleet_run(250, 8);
    assert_int_equal(fleet.outcomes[GROUP_SCORED], 250);
    assert_int_equal(fleet.times_set_aside, 0);
    assert_between(fleet.truncated, 450, 550);
    assert_between(generations(), 1000, 1020);
}

TEST(a_request_that_every_replica_refuses_fails_and_sets_none_aside)
{
    fleet_start(3, &PLAIN);
    for (long status = 400; status <= 500; status += 100) {
        for (size_t i = 0; i < 3; i++)
            fleet.replicas[i] = (struct server){.status = status, .only = "question", .body = "no"};
        fleet_run(1, 1);
        assert_contains(fleet.reason.text, ": no");
    }
    assert_int_equal(fleet.outcomes[GROUP_ERROR], 2);
    assert_int_equal(fleet.times_set_aside, 0);
}

TEST(a_prompt_that_fits_no_replica_is_too_long)
{
    fleet_start(2, &PLAIN);
    fleet.replicas[0].context = fleet.replicas[1].context = FLEET_PROMPT_TOKENS;
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_TOO_LONG], 1);
}

static uint64_t overflow_while_the_peer_is_down(uint64_t down_ms)
{
    fleet_start(2, &PLAIN);
    fleet.replicas[1].is_down = true;
    fleet_run(4, 4);
    fleet.replicas[0].context = FLEET_PROMPT_TOKENS;
    fleet_start_group();
    fleet_pass(down_ms);
    fleet.replicas[1].is_down = false;
    return fleet_run(0, 0);
}

TEST(a_lone_refusal_waits_for_a_peer_that_has_just_gone)
{
    assert_between(overflow_while_the_peer_is_down(20 * SECOND), 0, 10 * SECOND);
    assert_all_right(5);
}

TEST(a_lone_refusal_stands_if_the_peer_stays_away)
{
    overflow_while_the_peer_is_down(MINUTE);
    assert_int_equal(fleet.outcomes[GROUP_TOO_LONG], 1);
}

TEST(a_token_limit_above_the_listed_context_is_fatal_at_once)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0] = (struct server){.context = 2048, .lists_context = true};
    fleet.job.sampling = json_pack("{si}", "max_tokens", 4096);
    fleet_pass(100);
    assert_between(fleet_run(1, 1), 0, SECOND);
    assert_int_equal(fleet.outcomes[GROUP_FATAL], 1);
    assert_contains(fleet.reason.text, "set max_tokens below");
}

TEST(generations_wait_out_a_scorers_outage)
{
    fleet_start(2, &REMOTELY_SCORED);
    fleet_run(4, 4);
    fleet.service.status = 503;
    for (size_t i = 0; i < 8; i++)
        fleet_start_group();
    fleet_pass(9 * MINUTE);
    assert_string_equal(upstreams_outage(engine_upstreams(fleet.engine))->url, FLEET_SERVICE.url);
    assert_between(fleet.service.requests, 0, 9 * 60 + 80);
    fleet.service.status = 0;
    assert_between(fleet_run(0, 0), 0, 2 * SECOND);
    assert_all_right(12);
    assert_int_equal(generations(), 12 * FLEET_GROUP_SIZE);
}

TEST(an_outage_that_lasts_is_fatal_and_names_the_upstream)
{
    fleet_start(1, &REMOTELY_SCORED);
    fleet.service.is_down = true;
    assert_between(fleet_run(1, 1), 10 * MINUTE, 11 * MINUTE);
    assert_int_equal(fleet.outcomes[GROUP_FATAL], 1);
    assert_contains(fleet.reason.text, FLEET_SERVICE.url);
}

TEST(throttling_spends_no_retries)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0].status = 429;
    fleet.replicas[0].only = "question";
    fleet_start_group();
    fleet_pass(5 * MINUTE);
    fleet.replicas[0].status = 0;
    fleet_run(0, 0);
    assert_all_right(1);
}

TEST(most_replicas_may_freeze_while_replies_are_short)
{
    fleet_start(4, &PLAIN);
    fleet_run(40, 8);
    for (size_t i = 0; i < 3; i++)
        fleet.replicas[i].is_frozen = true;
    assert_between(fleet_run(8, 8), 0, 30 * SECOND);
    assert_all_right(48);
}

TEST(one_outage_of_many_replicas_costs_no_attempt)
{
    fleet_start(8, &PLAIN);
    fleet_run(16, 8);
    for (size_t i = 0; i < 8; i++)
        fleet.replicas[i].status = 500;
    for (size_t i = 0; i < 2; i++)
        fleet_start_group();
    fleet_pass(10 * SECOND);
    for (size_t i = 0; i < 8; i++)
        fleet.replicas[i].status = 0;
    fleet_run(0, 0);
    assert_all_right(18);
}

TEST(a_trial_that_has_no_work_does_not_keep_the_worker_idle)
{
    fleet_start(1, &PLAIN);
    fleet.job.tokens = true;
    fleet.min_tokens = fleet.max_tokens = 1;
    fleet_run(1, 1);
    fleet.replicas[0].omits_tokens = true;
    fleet_start_group();
    fleet_pass(5 * SECOND);
    assert_string_equal(fleet_cause(0), "no_tokens");
    fleet_cancel_newest();
    fleet.replicas[0].omits_tokens = false;
    assert_between(fleet_run(1, 1), 0, MINUTE);
    assert_all_right(2);
}

TEST(a_full_replica_with_a_long_reply_is_not_slow)
{
    fleet_start(4, &PLAIN);
    for (size_t i = 0; i < 4; i++)
        fleet.replicas[i].slots = 4;
    fleet.long_tokens = 3000;
    fleet.long_odds = 200;
    fleet_run(600, 6);
    assert_all_right(600);
    assert_int_equal(fleet.times_set_aside, 0);
}

TEST(a_shorter_context_does_not_favour_short_replies)
{
    fleet_start(2, &PLAIN);
    fleet.replicas[0].token_ms = fleet.replicas[1].token_ms = 1000;
    fleet_run(8, 8);
    fleet.replicas[0].context = FLEET_PROMPT_TOKENS + 100;
    fleet_run(400, 8);
    assert_all_right(408);
    assert_between(fleet.output_tokens / (408 * FLEET_GROUP_SIZE), 98, 101);
}

TEST(a_404_is_an_outage_once_the_model_has_answered)
{
    fleet_start(1, &PLAIN);
    fleet_run(1, 1);
    fleet.replicas[0].status = 404;
    fleet_start_group();
    fleet_pass(MINUTE);
    fleet.replicas[0].status = 0;
    fleet_run(0, 0);
    assert_all_right(2);
}

TEST(a_spent_quota_is_fatal_at_once)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0] = (struct server){.status = 429, .body = "insufficient_quota"};
    assert_between(fleet_run(1, 1), 0, SECOND);
    assert_int_equal(fleet.outcomes[GROUP_FATAL], 1);
}

TEST(a_flagged_prompt_fails_its_example_without_another_try)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0] = (struct server){.status = 403, .body = "flagged_input", .only = "question"};
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_HOPELESS], 1);
    assert_int_equal(generations(), FLEET_GROUP_SIZE);
    assert_int_equal(fleet.times_set_aside, 0);
}

TEST(a_call_that_the_server_cannot_parse_is_scored_only_in_an_evaluation)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0] =
        (struct server){.status = 500, .body = "malformed_tool_call", .only = "question"};
    engine_set_policy(fleet.engine, 3, "m", NULL);
    fleet_run(1, 1);
    assert_nothing_lost(1);
    assert_int_equal(fleet.last_version, 3);
    fleet.job.is_training = true;
    fleet_run(1, 1);
    assert_contains(fleet.reason.text, "never penalises");
    assert_int_equal(fleet.times_set_aside, 0);
}

static const struct server CROWDED = {
    .status = 400,
    .body = "Requested token count exceeds the model's maximum context length of 41 tokens. You "
            "requested a total of 510 tokens",
    .only = "\"max_tokens\":500"};

TEST(a_crowded_prompt_gets_the_room_that_is_left)
{
    fleet_start(2, &PLAIN);
    fleet.job.sampling = json_pack("{si}", "max_tokens", 500);
    fleet.replicas[0] = fleet.replicas[1] = CROWDED;
    fleet_run(2, 2);
    assert_int_equal(fleet.output_tokens, 2 * FLEET_GROUP_SIZE * 30);
    assert_int_equal(generations(), 2 * 2 * FLEET_GROUP_SIZE);
    assert_int_equal(fleet.times_set_aside, 0);
    fleet.replicas[0].body = fleet.replicas[1].body = "Requested token count exceeds";
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_TOO_LONG], 1);
}

TEST(a_crowded_prompt_goes_to_a_peer_with_more_room)
{
    fleet_start(2, &PLAIN);
    fleet.job.sampling = json_pack("{si}", "max_tokens", 500);
    fleet_run(2, 2);
    fleet.replicas[0] = CROWDED;
    fleet_run(4, 2);
    assert_all_right(6);
    assert_true(fleet.replicas[0].requests && !fleet.truncated);
}

static enum env_status ask_again(struct episode *e, __attribute__((unused)) struct error *err)
{
    buf_add_text(&transcript_add(&e->completion, CHAT_USER)->content, "Again.");
    return ENV_DONE;
}

TEST(a_group_whose_segments_outgrow_their_limit_fails_with_the_cause)
{
    static const struct episode_type ENDLESS = {.step = ask_again, .score = score};
    fleet_start(1, &ENDLESS);
    fleet.min_tokens = fleet.max_tokens = 1;
    fleet.job.tokens = true;
    /* Each turn is a segment of two tokens, at 9 bytes each. */
    fleet.job.max_segment_bytes = (size_t)FLEET_GROUP_SIZE * fleet.job.max_turns * 18;
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_SCORED], 1);
    fleet.job.max_segment_bytes--;
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_ERROR], 1);
    assert_contains(fleet.reason.text, "a rollout has 5 segments");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_healthy_fleet_with_ten_minute_replies_loses_nothing, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(long_replies_among_short_ones_are_no_sickness, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_single_replica_is_waited_for_however_it_crawls, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_fleet_whose_requests_all_queue_loses_nothing, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_fleet_paused_for_new_weights_loses_nothing, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_frozen_replica_is_set_aside_and_its_work_moves, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_twenty_times_slower_is_set_aside, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_that_is_down_is_set_aside, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_without_the_model_is_set_aside, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_that_refuses_what_peers_take_is_set_aside, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_that_fails_all_but_probes_is_set_aside, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_replica_with_the_wrong_key_is_set_aside, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_prompt_that_fits_a_peer_is_not_too_long, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_shorter_context_truncates_no_rollout, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_shorter_context_that_is_listed_truncates_no_rollout, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_frozen_replica_is_found_long_before_its_peers_finish,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(
            a_context_that_the_fleet_shares_truncates_with_few_second_opinions, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(
            a_request_that_every_replica_refuses_fails_and_sets_none_aside, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_prompt_that_fits_no_replica_is_too_long, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_token_limit_above_the_listed_context_is_fatal_at_once,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(generations_wait_out_a_scorers_outage, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(an_outage_that_lasts_is_fatal_and_names_the_upstream, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_lone_refusal_waits_for_a_peer_that_has_just_gone, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_lone_refusal_stands_if_the_peer_stays_away, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(throttling_spends_no_retries, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(most_replicas_may_freeze_while_replies_are_short, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(one_outage_of_many_replicas_costs_no_attempt, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_trial_that_has_no_work_does_not_keep_the_worker_idle,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_full_replica_with_a_long_reply_is_not_slow, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_shorter_context_does_not_favour_short_replies, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_404_is_an_outage_once_the_model_has_answered, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(a_spent_quota_is_fatal_at_once, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_flagged_prompt_fails_its_example_without_another_try,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(
            a_call_that_the_server_cannot_parse_is_scored_only_in_an_evaluation, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_crowded_prompt_gets_the_room_that_is_left, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(
            a_group_whose_segments_outgrow_their_limit_fails_with_the_cause, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_crowded_prompt_goes_to_a_peer_with_more_room, NULL,
                                        fleet_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
