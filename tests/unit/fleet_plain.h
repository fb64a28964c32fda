/* For tests of a fleet: an episode of one turn, whose reward is 1 unless the reply was cut. */
#pragma once

#include "tests/unit/fleet.h"
#include "tests/unit/test.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND };

static enum env_status end(struct episode *e, __attribute__((unused)) struct error *err)
{
    e->has_ended = true;
    return ENV_DONE;
}

static enum env_status score(struct episode *const *group, __attribute__((unused)) size_t size,
                             size_t index, __attribute__((unused)) struct error *err)
{
    group[index]->score.reward = group[index]->stop == STOP_ANSWERED;
    return ENV_DONE;
}

static const struct episode_type PLAIN = {.step = end, .score = score};

static void assert_all_right(unsigned groups)
{
    if (fleet.outcomes[GROUP_SCORED] != groups)
        fail_msg("%u of %u groups were scored: %s", fleet.outcomes[GROUP_SCORED], groups,
                 fleet.reason.text);
    assert_int_equal(fleet.reward, groups * FLEET_GROUP_SIZE);
}
