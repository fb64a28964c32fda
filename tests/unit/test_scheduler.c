/* The real scheduler and the real Lua, under seeded schedules of faults on a fake clock, with
 * modelled workers and trainer. ROLLQ_TEST_SCHEDULES=N runs more of them. */
#include "tests/unit/test.h"

#include <inttypes.h>

#include "tests/unit/world.h"

enum { MAX_EXAMPLES = 16, MAX_STEPS = 16, DEFAULT_SCHEDULES = 200 };

static uint64_t seed;

/* Each schedule is a few hundred calls to Redis, so the suite runs few, and a soak asks for more.
 */
static uint64_t schedule_count(void)
{
    const char *asked = getenv("ROLLQ_TEST_SCHEDULES");
    return asked ? strtoull(asked, NULL, 10) : DEFAULT_SCHEDULES;
}

static int name_last_seed(void **state)
{
    (void)state;
    print_message("reached seed %" PRIu64 "\n", seed);
    return 0;
}

/* Whether entry `index` is the last word on a draw: it was not queued again, nor rewound away. */
static bool is_final(const struct remains *r, size_t index)
{
    const struct ledger_entry *e = &r->ledger.items[index];
    for (size_t later = index + 1; later < r->ledger.count; later++)
        if (r->ledger.items[later].marker && r->ledger.items[later].step < e->step)
            return false;
    return !e->marker && !e->again;
}

static void check_every_task_ended_once(const struct remains *r)
{
    static uint8_t outcomes[MAX_TASKS];
    memset(outcomes, 0, sizeof outcomes);
    for (const struct ledger_entry *e = r->ledger.items; e < r->ledger.items + r->ledger.count;
         e++) {
        assert_true(e->seq < r->state.header.next_seq);
        outcomes[e->seq]++;
    }
    for (uint64_t seq = 1; seq < r->state.header.next_seq; seq++)
        assert_int_equal(outcomes[seq], 1);
}

/* Each draw is used once, or still waits. Each evaluation that fell due ended once. */
static void check_no_example_is_lost_or_doubled(const struct remains *r)
{
    const struct settings *s = r->settings;
    int owed[2][MAX_EXAMPLES] = {0}, evaluated[MAX_STEPS][2] = {0};
    for (size_t source = 0; source < 2; source++)
        for (int64_t draw = 0; draw < r->state.cursor.drawn[source]; draw++)
            owed[source][schedule_example(s, source, draw)]++;
    for (size_t i = 0; i < r->ledger.count; i++) {
        const struct ledger_entry *e = &r->ledger.items[i];
        if (!is_final(r, i))
            continue;
        if (s->sources[e->source].kind == SOURCE_EVAL)
            evaluated[e->step][e->example]++;
        else
            owed[e->source][e->example]--;
    }
    for (size_t i = 0; i < r->state.queued.count; i++) {
        const struct task_info *task = &r->state.queued.items[i].info;
        assert_int_equal(s->sources[task->source].kind, SOURCE_TRAIN);
        owed[task->source][task->example]--;
    }
    for (size_t example = 0; example < MAX_EXAMPLES; example++)
        assert_true(owed[0][example] == 0 && owed[1][example] == 0);
    for (int64_t step = 1; step < MAX_STEPS; step++) {
        int expected = step <= s->max_steps && step % s->rounds[SOURCE_EVAL].interval == 0;
        assert_true(evaluated[step][0] == expected && evaluated[step][1] == expected);
    }
}

static void check_steps_are_full_and_fresh(const struct remains *r)
{
    const struct settings *s = r->settings;
    int64_t groups = 0;
    for (size_t i = 0; i < r->ledger.count; i++) {
        const struct ledger_entry *e = &r->ledger.items[i];
        if (!is_final(r, i) || e->outcome != OUTCOME_DELIVERED ||
            s->sources[e->source].kind != SOURCE_TRAIN)
            continue;
        assert_int_equal(e->seq, r->group_seqs[groups]);
        assert_int_equal(e->step, groups++ / s->groups_per_step + 1);
        assert_true(!s->paced || e->step - 1 - e->version <= s->max_off_policy_steps);
    }
    assert_int_equal(groups, settings_total_groups(s));
    assert_int_equal(groups, r->group_count);
    assert_true(!s->paced || r->state.header.version == s->max_steps);
}

TEST(the_guarantee_holds_through_seeded_fault_schedules)
{
    int64_t outcomes[OUTCOMES] = {0}, rewinds = 0;
    for (seed = 0; seed < schedule_count(); seed++) {
        const struct remains *r =
            world_run(&(struct world_options){.seed = seed, .stormy_ticks = 60});
        check_every_task_ended_once(r);
        check_no_example_is_lost_or_doubled(r);
        check_steps_are_full_and_fresh(r);
        for (const struct ledger_entry *e = r->ledger.items; e < r->ledger.items + r->ledger.count;
             e++) {
            rewinds += e->marker == MARKER_REWIND;
            outcomes[e->outcome] += !e->marker;
        }
    }
    assert_true(rewinds > 0);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        assert_true(outcomes[outcome] > 0);
}

TEST(an_example_that_kills_workers_fails_alone)
{
    uint64_t failures = 0;
    for (seed = 0; seed < schedule_count() / 5; seed++) {
        const struct remains *r =
            world_run(&(struct world_options){.seed = seed, .poisoned = true});
        check_no_example_is_lost_or_doubled(r);
        for (const struct ledger_entry *e = r->ledger.items; e < r->ledger.items + r->ledger.count;
             e++) {
            bool is_poison = e->source == 0 && e->example == 0;
            assert_true(e->outcome != (is_poison ? OUTCOME_DELIVERED : OUTCOME_FAILED));
            failures += e->outcome == OUTCOME_FAILED;
        }
    }
    assert_true(failures > seed / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_guarantee_holds_through_seeded_fault_schedules,
                                  name_last_seed),
        cmocka_unit_test_teardown(an_example_that_kills_workers_fails_alone, name_last_seed),
    };
    return cmocka_run_group_tests(tests, db_start, db_stop);
}
