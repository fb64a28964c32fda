/* `timeout.rollout` ends a rollout that is slow, and none whose server is. */
#include "tests/unit/fleet_plain.h"

enum { LIMIT_MS = 5 * SECOND };

static enum env_status second_turn_ends(struct episode *e, struct error *err)
{
    if (e->completion.count > 1)
        return end(e, err);
    buf_add_text(&transcript_add(&e->completion, CHAT_USER)->content, "again");
    return ENV_DONE;
}

static const struct episode_type TWO_TURNS = {.step = second_turn_ends, .score = score};

/* Returns as the second turn begins, with a second of the limit used. */
static void start_turns(uint64_t second_turn_ms)
{
    fleet_start(1, &TWO_TURNS);
    fleet.job.limits.stage_ms[STAGE_ROLLOUT] = LIMIT_MS;
    fleet.replicas[0].token_ms = 10;
    fleet.min_tokens = fleet.max_tokens = SECOND / 10;
    fleet_start_group();
    fleet_pass(SECOND / 2);
    fleet.min_tokens = fleet.max_tokens = second_turn_ms / 10;
    fleet_pass(SECOND / 2 + 100);
    assert_int_equal(fleet.replicas[0].requests, 2 * FLEET_GROUP_SIZE);
}

static void freeze_for(uint64_t ms)
{
    fleet.replicas[0].is_frozen = true;
    fleet_pass(ms);
    fleet.replicas[0].is_frozen = false;
}

TEST(a_long_generation_is_cut_on_time)
{
    start_turns(MINUTE);
    fleet_pass(LIMIT_MS - SECOND - 300);
    assert_int_equal(fleet.truncated, 0);
    fleet_pass(500);
    assert_int_equal(fleet.truncated, FLEET_GROUP_SIZE);
}

TEST(a_gateway_that_lists_slowly_is_not_taken_for_frozen)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0] = (struct server){.token_ms = 10, .listing_ms = 1300};
    fleet_pass(LIMIT_MS);
    fleet.job.limits.stage_ms[STAGE_ROLLOUT] = LIMIT_MS;
    fleet.min_tokens = fleet.max_tokens = MINUTE / 10;
    fleet_start_group();
    fleet_pass(LIMIT_MS + 3 * SECOND);
    assert_contains(fleet.reason.text, "the first reply took over");
}

TEST(a_frozen_replica_changes_no_reward)
{
    static const uint64_t SPELLS_MS[] = {3 * SECOND, 4500, 8 * SECOND, 9500, MINUTE};
    for (size_t i = 0; i < COUNT_OF(SPELLS_MS); i++) {
        start_turns(3 * SECOND);
        freeze_for(SPELLS_MS[i]);
        fleet_pass(LIMIT_MS);
        assert_all_right(1);
        fleet_stop(NULL);
    }
}

TEST(the_limit_goes_on_once_it_has_thawed)
{
    start_turns(MINUTE);
    freeze_for(MINUTE);
    assert_int_equal(fleet.truncated, 0);
    fleet_pass(LIMIT_MS);
    assert_int_equal(fleet.truncated, FLEET_GROUP_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_long_generation_is_cut_on_time, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_gateway_that_lists_slowly_is_not_taken_for_frozen, NULL,
                                        fleet_stop),
        cmocka_unit_test(a_frozen_replica_changes_no_reward),
        cmocka_unit_test_setup_teardown(the_limit_goes_on_once_it_has_thawed, NULL, fleet_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
