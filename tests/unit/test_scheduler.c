#include "tests/unit/test.h"

#include "tests/unit/world.h"

enum { MAX_EXAMPLES = 16, MAX_STEPS = 16 };

static void check_every_task_ended_once(const struct store *store)
{
    static uint8_t outcomes[STORE_MAX_TASKS];
    memset(outcomes, 0, store->at.next_seq);
    for (size_t i = 0; i < store->ledger_length; i++)
        assert_int_equal(outcomes[store->ledger[i].seq]++, 0);
    assert_int_equal(store->ledger_length, store->at.next_seq - 1);
}

/* Each draw is used once, or still waits. Each evaluation that fell due ended once. */
static void check_no_example_is_lost_or_doubled(const struct store *store)
{
    const struct settings *s = store->settings;
    int owed[2][MAX_EXAMPLES] = {0}, evaluated[MAX_STEPS][2] = {0};
    for (size_t source = 0; source < 2; source++)
        for (int64_t draw = 0; draw < store->at.cursor.drawn[source]; draw++)
            owed[source][schedule_example(s, source, draw)]++;
    for (const struct ledger_entry *e = store->ledger; e < store->ledger + store->ledger_length;
         e++) {
        if (s->sources[e->source].kind == SOURCE_EVAL)
            evaluated[e->step][e->example] += !e->again;
        else
            owed[e->source][e->example] -= !e->again || store->tasks[e->seq].state == QUEUED;
    }
    for (size_t example = 0; example < MAX_EXAMPLES; example++)
        assert_true(owed[0][example] == 0 && owed[1][example] == 0);
    for (int64_t step = 1; step < MAX_STEPS; step++) {
        int expected = step <= s->max_steps && step % s->rounds[SOURCE_EVAL].interval == 0;
        assert_true(evaluated[step][0] == expected && evaluated[step][1] == expected);
    }
}

static void check_steps_are_full_and_fresh(const struct store *store)
{
    const struct settings *s = store->settings;
    int64_t groups = 0;
    for (const struct ledger_entry *e = store->ledger; e < store->ledger + store->ledger_length;
         e++) {
        if (e->outcome != OUTCOME_DELIVERED || e->again ||
            s->sources[e->source].kind != SOURCE_TRAIN)
            continue;
        assert_int_equal(e->step, groups++ / s->groups_per_step + 1);
        assert_true(!s->paced || e->step - 1 - e->version <= s->max_off_policy_steps);
    }
    assert_int_equal(groups, settings_total_groups(s));
    assert_true(!s->paced || store->at.version == s->max_steps);
}

TEST(the_guarantee_holds_through_ten_thousand_fault_schedules)
{
    int64_t outcomes[OUTCOMES] = {0};
    for (uint64_t seed = 0; seed < 10000; seed++) {
        const struct store *store =
            world_run(&(struct world_options){.seed = seed, .stormy_ticks = 60});
        check_every_task_ended_once(store);
        check_no_example_is_lost_or_doubled(store);
        check_steps_are_full_and_fresh(store);
        for (size_t i = 0; i < store->ledger_length; i++)
            outcomes[store->ledger[i].outcome]++;
    }
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        assert_true(outcomes[outcome] > 0);
}

TEST(an_example_that_kills_workers_fails_alone)
{
    int64_t failures = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        const struct store *store =
            world_run(&(struct world_options){.seed = seed, .poisoned = true});
        check_no_example_is_lost_or_doubled(store);
        for (const struct ledger_entry *e = store->ledger; e < store->ledger + store->ledger_length;
             e++) {
            bool is_poison = e->source == 0 && e->example == 0;
            assert_true(e->outcome != (is_poison ? OUTCOME_DELIVERED : OUTCOME_FAILED));
            failures += e->outcome == OUTCOME_FAILED;
        }
    }
    assert_true(failures > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_guarantee_holds_through_ten_thousand_fault_schedules),
        cmocka_unit_test(an_example_that_kills_workers_fails_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
