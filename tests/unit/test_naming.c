#include "tests/unit/fleet_plain.h"

static void announce(int64_t version, const char *name)
{
    engine_expect_weights(fleet.engine, "m", (struct weights){0});
    engine_set_policy(fleet.engine, version, name, NULL);
}

TEST(a_call_that_other_weights_may_have_written_is_not_scored)
{
    fleet_start(1, &PLAIN);
    announce(1, "new");
    fleet.replicas[0] = (struct server){.body = "malformed_tool_call", .only = "question"};
    for (unsigned proven = 0; proven < 2; proven++) {
        fleet.replicas[0].status = 500;
        fleet_run(1, 1);
        assert_int_equal(fleet.outcomes[GROUP_ERROR], 1);
        fleet.replicas[0].status = 0;
        fleet_run(1, 1);
    }
    engine_expect_weights(fleet.engine, "m", weights_labelled("run", 1, 1));
    fleet.replicas[0].status = 500;
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_SCORED], 3);
}

static const struct server WITHOUT_LORA = {
    .is_sglang = true,
    .status = 400,
    .body = "LoRA adapter 'new' was requested, but LoRA is not enabled.",
    .only = "\"m:"};
static const struct server GATEWAY = {
    .is_sglang = true, .status = 404, .body = "no such model", .only = "\"m:"};

static void assert_served_as(const char *name)
{
    unsigned scored = fleet.outcomes[GROUP_SCORED];
    fleet_run(1, 1);
    assert_int_equal(fleet.outcomes[GROUP_SCORED], scored + 1);
    assert_contains(buf_text(&fleet.last_request), name);
}

TEST(a_replica_that_refuses_an_adapter_which_a_peer_serves_is_set_aside)
{
    const struct server *kinds[] = {&WITHOUT_LORA, &GATEWAY};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (i)
            fleet_stop(NULL);
        fleet_start(2, &PLAIN);
        fleet.replicas[0] = *kinds[i];
        fleet.replicas[1].is_sglang = true;
        announce(1, "new");
        for (int group = 0; group < 3; group++)
            assert_served_as("\"m:new\"");
        assert_string_equal(fleet_cause(0), "not_found");
    }
}

TEST(a_bare_name_is_trusted_until_a_new_name_or_an_outage)
{
    for (int is_outage = 0; is_outage < 2; is_outage++) {
        if (is_outage)
            fleet_stop(NULL);
        fleet_start(1, &PLAIN);
        fleet.replicas[0] = WITHOUT_LORA;
        announce(1, "new");
        assert_served_as("\"new\"");
        fleet.replicas[0] = (struct server){.is_sglang = true, .status = is_outage ? 503 : 0};
        announce(2, is_outage ? "new" : "newer");
        fleet_start_group();
        fleet_pass(10 * SECOND);
        fleet.replicas[0].status = 0;
        fleet_run(0, 0);
        assert_contains(buf_text(&fleet.last_request), "\"m:new");
    }
}

TEST(replicas_that_all_refuse_the_full_name_get_the_bare_one)
{
    fleet_start(8, &PLAIN);
    for (size_t i = 0; i < 8; i++)
        fleet.replicas[i] = i % 2 ? GATEWAY : WITHOUT_LORA;
    announce(1, "new");
    assert_served_as("\"new\"");
    fleet_pass(10 * SECOND);
    announce(2, "newer");
    fleet_run(16, 8);
    assert_all_right(17);
    for (size_t i = 0; i < 8; i++)
        assert_string_equal(fleet_cause(i), "");
}

TEST(a_server_that_replaces_sglang_gets_the_bare_name)
{
    fleet_start(1, &PLAIN);
    fleet.replicas[0].is_sglang = true;
    announce(1, "new");
    assert_served_as("\"m:new\"");
    fleet.replicas[0] = GATEWAY;
    fleet.replicas[0].is_sglang = false;
    assert_served_as("\"new\"");
    fleet.replicas[0] = (struct server){.is_sglang = true};
    assert_served_as("\"m:new\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_call_that_other_weights_may_have_written_is_not_scored,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(
            a_replica_that_refuses_an_adapter_which_a_peer_serves_is_set_aside, NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_bare_name_is_trusted_until_a_new_name_or_an_outage, NULL,
                                        fleet_stop),
        cmocka_unit_test_setup_teardown(replicas_that_all_refuse_the_full_name_get_the_bare_one,
                                        NULL, fleet_stop),
        cmocka_unit_test_setup_teardown(a_server_that_replaces_sglang_gets_the_bare_name, NULL,
                                        fleet_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
