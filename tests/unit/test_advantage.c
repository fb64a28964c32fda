#include "proto/store/ledger.h"
#include "tests/unit/test.h"
#include "worker/advantage.h"

enum { SIZE = 3 };

static struct rollout rollouts[SIZE];
static struct rollout *const GROUP[SIZE] = {&rollouts[0], &rollouts[1], &rollouts[2]};

static void set_rewards(double first, double second, double third)
{
    const double rewards[SIZE] = {first, second, third};
    for (size_t i = 0; i < SIZE; i++)
        rollouts[i] =
            (struct rollout){.record.reward = rewards[i], .episode.score.correctness = rewards[i]};
}

static void assert_advantage(size_t index, double expected)
{
    double error = rollouts[index].record.advantage - expected;
    assert_true(error > -1e-9 && error < 1e-9);
}

TEST(an_advantage_is_the_distance_from_the_mean)
{
    set_rewards(1, 0, 0.5);
    advantage_assign(GROUP, SIZE, false);
    assert_advantage(0, 0.5);
    assert_advantage(1, -0.5);
    assert_advantage(2, 0);
}

TEST(scaling_divides_by_the_population_deviation)
{
    set_rewards(1, 0, 0);
    advantage_assign(GROUP, SIZE, true);
    assert_advantage(0, 1.4142135624);
    assert_advantage(1, -0.7071067812);
}

TEST(equal_rewards_give_exactly_zero)
{
    set_rewards(0.1, 0.1, 0.1);
    advantage_assign(GROUP, SIZE, true);
    for (size_t i = 0; i < SIZE; i++)
        assert_true(rollouts[i].record.advantage == 0);
}

TEST(uniformity_goes_by_correctness_and_not_by_reward)
{
    set_rewards(1, 1, 1);
    rollouts[0].record.reward = 1.2;
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_ALL_RIGHT);
    set_rewards(0, 0, 0);
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_ALL_UNPARSABLE);
    rollouts[1].episode.score.has_answer = true;
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_ALL_WRONG);
    set_rewards(1, 0, 1);
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_DELIVERED);
    set_rewards(2, 1, 4);
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_DELIVERED);
    set_rewards(-2, 0, -1);
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_DELIVERED);
    set_rewards(0.5, 0.5, 0.5);
    assert_int_equal(advantage_uniformity(GROUP, SIZE), ENDING_ALL_ALIKE);
}

TEST(rewards_that_differ_only_by_rounding_are_equal)
{
    const double pairs[][2] = {
        {0.1 + 0.2, 0.3}, {0.1 + 0.2 - 0.3, 0}, {1e9 + 0.1 + 0.2, 1e9 + 0.3}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_true(pairs[i][0] != pairs[i][1]);
        set_rewards(pairs[i][0], pairs[i][1], pairs[i][0]);
        advantage_assign(GROUP, SIZE, true);
        for (size_t at = 0; at < SIZE; at++)
            assert_true(rollouts[at].record.advantage == 0);
        assert_int_not_equal(advantage_uniformity(GROUP, SIZE), ENDING_DELIVERED);
    }
    set_rewards(1e-9, 0, 0);
    advantage_assign(GROUP, SIZE, true);
    assert_advantage(0, 1.4142135624);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_advantage_is_the_distance_from_the_mean),
        cmocka_unit_test(scaling_divides_by_the_population_deviation),
        cmocka_unit_test(equal_rewards_give_exactly_zero),
        cmocka_unit_test(uniformity_goes_by_correctness_and_not_by_reward),
        cmocka_unit_test(rewards_that_differ_only_by_rounding_are_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
