#include "tests/unit/test.h"

#include "broker/monitor/series.h"

TEST(steps_may_arrive_in_any_order)
{
    struct series s = {.limit = 8};
    series_add(&s, 20, 1, 2);
    series_add(&s, 0, 3, 4);
    series_add(&s, 10, 0, 1);
    series_add(&s, 0, 1, 4);
    assert_int_equal(s.count, 3);
    for (size_t i = 0; i < s.count; i++)
        assert_int_equal(s.points[i].first_step, 10 * i);
    assert_true(s.points[0].sum == 4 && s.points[0].count == 8);
    series_free(&s);
}

TEST(a_long_run_keeps_every_reward_in_bounded_memory)
{
    struct series s = {.limit = 64};
    for (int64_t step = 1; step <= 100000; step++)
        series_add(&s, step, (double)step, 1);
    assert_true(s.count > 32 && s.count <= 64 && s.capacity <= 128);
    int64_t next = 1;
    for (const struct series_point *p = s.points; p < s.points + s.count; p++) {
        assert_int_equal(p->first_step, next);
        assert_int_equal(p->count, p->last_step - next + 1);
        assert_true(2 * p->sum == (double)(next + p->last_step) * (double)p->count);
        next = p->last_step + 1;
    }
    assert_int_equal(next, 100001);
    series_free(&s);
}

TEST(a_cut_leaves_nothing_of_the_discarded_steps)
{
    for (int64_t cut = 0; cut <= 40; cut++) {
        struct series s = {.limit = 8};
        for (int64_t step = 1; step <= 40; step++)
            series_add(&s, step, step > cut, 1);
        series_cut(&s, cut);
        uint64_t kept = 0;
        for (size_t i = 0; i < s.count; i++) {
            assert_true(s.points[i].sum == 0);
            kept += s.points[i].count;
        }
        assert_true((int64_t)kept > cut - 8);
        series_free(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_may_arrive_in_any_order),
        cmocka_unit_test(a_long_run_keeps_every_reward_in_bounded_memory),
        cmocka_unit_test(a_cut_leaves_nothing_of_the_discarded_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
