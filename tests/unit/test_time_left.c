#include "tests/unit/test.h"

#include "broker/time_left.h"

enum { GROUP_SIZE = 4, STEP_GROUPS = 8, STEPS = 100, TICK_MS = 100 };

static struct settings settings;
static struct time_left estimate;
static struct scheduler_view view;
static uint64_t now_ms;

static void start(bool paced, int64_t groups_at_once)
{
    settings =
        (struct settings){.paced = paced, .max_steps = STEPS, .groups_per_step = STEP_GROUPS};
    settings.sources[0].group_size = GROUP_SIZE;
    estimate = (struct time_left){0};
    view = (struct scheduler_view){.running_rollouts = groups_at_once * GROUP_SIZE};
    time_left_look(&estimate, &settings, &view, now_ms);
}

static void wait_ms(uint64_t ms)
{
    for (uint64_t end_ms = now_ms + ms; now_ms < end_ms;) {
        now_ms += TICK_MS;
        time_left_look(&estimate, &settings, &view, now_ms);
    }
}

static void deliver(int groups, uint64_t each_ms)
{
    for (int i = 0; i < groups; i++) {
        wait_ms(each_ms - TICK_MS);
        view.delivered++;
        wait_ms(TICK_MS);
    }
}

static double seconds_left(void)
{
    return time_left_seconds(&estimate, &settings, view.delivered, now_ms);
}

static void assert_pace(double seconds_a_group)
{
    double groups_left = (double)(STEPS * STEP_GROUPS - view.delivered);
    assert_float_equal(seconds_left(), groups_left * seconds_a_group, 0.01);
}

TEST(there_is_none_at_first_and_a_slow_start_leaves_no_trace)
{
    start(false, 2);
    wait_ms(600000);
    for (int i = 0; i < 12; i++) {
        assert_true(seconds_left() == 0);
        deliver(1, 5000);
    }
    assert_pace(5);
}

TEST(groups_that_end_in_waves_are_timed_by_the_wave)
{
    start(false, 100);
    for (int wave = 0; wave < 5; wave++) {
        wait_ms(50000);
        for (int i = 0; i < 100; i++) {
            if (wave < 3)
                assert_true(seconds_left() == 0);
            else
                assert_pace(0.6);
            deliver(1, 100);
        }
    }
}

TEST(a_slow_trainer_sets_the_pace_whatever_came_before_it)
{
    start(true, 2);
    deliver(4 * STEP_GROUPS, 1000);
    assert_true(seconds_left() == 0);
    for (int step = 1; step < 2 * TIME_LEFT_ROUNDS; step++) {
        wait_ms(72000);
        view.version = step;
        deliver(STEP_GROUPS, 1000);
        assert_pace(step < 3 ? 0 : 10);
    }
}

TEST(it_follows_a_change_of_pace)
{
    start(false, 4);
    deliver(100, 1000);
    deliver(4 * TIME_LEFT_ROUNDS, 2000);
    assert_pace(2);
}

TEST(a_stall_or_a_rewind_withdraws_it)
{
    start(false, 4);
    deliver(40, 1000);
    wait_ms(10000);
    assert_pace(1);
    wait_ms(3000);
    assert_true(seconds_left() == 0);
    deliver(40, 1000);
    assert_true(seconds_left() > 0);
    view.delivered = STEP_GROUPS;
    wait_ms(TICK_MS);
    assert_true(seconds_left() == 0);
}

TEST(what_a_resumed_run_had_delivered_is_not_speed)
{
    start(false, 4);
    wait_ms(2000);
    view.delivered = 400;
    wait_ms(TICK_MS);
    deliver(8, 3000);
    assert_pace(3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_none_at_first_and_a_slow_start_leaves_no_trace),
        cmocka_unit_test(groups_that_end_in_waves_are_timed_by_the_wave),
        cmocka_unit_test(a_slow_trainer_sets_the_pace_whatever_came_before_it),
        cmocka_unit_test(it_follows_a_change_of_pace),
        cmocka_unit_test(a_stall_or_a_rewind_withdraws_it),
        cmocka_unit_test(what_a_resumed_run_had_delivered_is_not_speed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
