#include "tests/unit/test.h"

#include "base/rng.h"
#include "broker/schedule.h"

static struct settings settings;

TEST(every_epoch_is_a_permutation)
{
    for (uint32_t count = 1; count < 1100; count += 1 + count / 9) {
        settings = (struct settings){.seed = count, .sources = {{.example_count = count}}};
        uint8_t visits[1100] = {0};
        for (uint32_t draw = 0; draw < 3 * count; draw++)
            assert_int_equal(visits[schedule_example(&settings, 0, draw)]++, draw / count);
    }
}

/* A resumed run and its audit depend on this order. */
TEST(the_order_for_a_seed_never_changes)
{
    settings = (struct settings){.seed = 42, .sources = {{.example_count = 1000}}};
    const uint32_t expected[] = {4, 548, 550, 708, 408, 647};
    for (int64_t i = 0; i < (int64_t)COUNT_OF(expected); i++)
        assert_int_equal(schedule_example(&settings, 0, 400 * i), expected[i]);
}

TEST(sources_keep_to_their_ratios_at_every_moment)
{
    settings = (struct settings){.sources = {{.example_count = 5, .ratio = 0.5},
                                             {.example_count = 9, .ratio = 1.5},
                                             {.example_count = 2, .ratio = 1, .kind = SOURCE_EVAL}},
                                 .source_count = 3};
    struct cursor cursor = {0};
    for (int64_t drawn = 1; drawn <= 400; drawn++) {
        struct task_info task = schedule_peek(&cursor, &settings, SOURCE_TRAIN);
        schedule_advance(&cursor, &settings, &task);
        assert_true(llabs(4 * cursor.drawn[0] - drawn) <= 2);
        assert_int_equal(cursor.drawn[0] + cursor.drawn[1], drawn);
    }
}

TEST(start_step_skips_the_draws_that_so_many_steps_would_make)
{
    struct rng rng = {1};
    for (int trial = 0; trial < 300; trial++) {
        settings = (struct settings){.source_count = 1 + rng_below(&rng, 6),
                                     .start_step = (int64_t)rng_below(&rng, 200),
                                     .groups_per_step = 1 + (int64_t)rng_below(&rng, 9)};
        settings.rounds[SOURCE_EVAL].interval = settings.rounds[SOURCE_VAL].interval = 1;
        for (size_t i = 0; i < settings.source_count; i++)
            settings.sources[i] = (struct source){
                .ratio = trial % 2 ? 1e-3 + rng_unit(&rng) : 1 + (double)rng_below(&rng, 3),
                .retired = i == 2};
        struct cursor nothing_stored, skipped, replayed = {0};
        memset(&nothing_stored, -1, sizeof nothing_stored);
        cursor_resume(&skipped, &settings, &nothing_stored);
        for (int64_t i = 0; i < settings.start_step * settings.groups_per_step; i++)
            replayed.drawn[schedule_next_source(&replayed, &settings)]++;
        assert_memory_equal(skipped.first, replayed.drawn, sizeof skipped.first);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_is_a_permutation),
        cmocka_unit_test(the_order_for_a_seed_never_changes),
        cmocka_unit_test(sources_keep_to_their_ratios_at_every_moment),
        cmocka_unit_test(start_step_skips_the_draws_that_so_many_steps_would_make),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
