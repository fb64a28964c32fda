/* The engine under seeded schedules of sickness. One replica is well throughout, so no group may
 * fail, be cut short or wait long. `test_upstreams_random FIRST COUNT` runs other seeds, and logs
 * if COUNT is 1. */
#include <inttypes.h>

#include "base/log.h"
#include "tests/unit/fleet.h"
#include "tests/unit/test.h"

enum {
    SECOND = 1000,
    PACE_MS = 100,
    EVENTS = 16,
    CONTEXT = 4096,
    /* Slow replicas stay in use while they are the most, and then take 3 minutes for 3 turns. */
    MAX_WAIT_MS = 200 * SECOND,
    MAX_RETURN_MS = 600 * SECOND,
};

static struct rng rng;
static uint64_t first_seed = 1, seed_count = 100, seed;
static unsigned turns, open_episodes;

static uint64_t below(uint64_t bound)
{
    return rng_below(&rng, bound);
}

static enum env_status ask_once(struct episode *e)
{
    if (e->exchange.reply)
        return ENV_DONE;
    env_exchange_ask(&e->exchange, &FLEET_SERVICE, span_of("{}"));
    return ENV_CALL;
}

static enum env_status start(__attribute__((unused)) struct episode *e,
                             __attribute__((unused)) struct error *err)
{
    open_episodes++;
    return ENV_DONE;
}

static enum env_status step(struct episode *e, __attribute__((unused)) struct error *err)
{
    e->has_ended = e->completion.count == turns;
    return e->has_ended ? ENV_DONE : ask_once(e);
}

static enum env_status score(struct episode *const *group, __attribute__((unused)) size_t size,
                             size_t index, __attribute__((unused)) struct error *err)
{
    group[index]->score.reward = group[index]->stop == STOP_ANSWERED;
    return ask_once(group[index]);
}

static enum env_status close_episode(struct episode *e)
{
    open_episodes -= !e->exchange.reply;
    return ask_once(e);
}

static const struct episode_type EPISODE = {start, step, score, .close = close_episode};

static struct server sickened(struct server s)
{
    static const long STATUSES[] = {400, 401, 404, 429, 500, 503};
    switch (below(7)) {
    case 0:
        s.is_down = true;
        break;
    case 1:
        s.is_frozen = true;
        break;
    case 2:
        s.token_ms *= 20;
        break;
    case 3:
        s.context = FLEET_PROMPT_TOKENS * (1 + below(6));
        break;
    case 4:
        s.only = "question";
        s.status = STATUSES[below(COUNT_OF(STATUSES))];
        break;
    case 5:
        s.status = STATUSES[below(COUNT_OF(STATUSES))];
        break;
    default:
        break;
    }
    return s;
}

static void require(bool holds, const char *claim)
{
    if (!holds)
        fail_msg("seed %" PRIu64 ": not so that %s; %s", seed, claim, fleet.reason.text);
}

static void work(uint64_t ms, size_t width)
{
    for (uint64_t end_ms = fleet.now_ms + ms; fleet.now_ms < end_ms; fleet_pass(PACE_MS)) {
        while (fleet_running() < width && fleet_is_ready())
            fleet_start_group();
        if (fleet_running() && !below(50))
            fleet_cancel_newest();
    }
}

static void drain(void)
{
    for (uint64_t end_ms = fleet.now_ms + MAX_WAIT_MS; fleet_running() && fleet.now_ms < end_ms;)
        fleet_pass(PACE_MS);
    require(!fleet_running(), "every group ends");
}

static void run_schedule(void)
{
    rng.state = seed;
    size_t count = 2 + below(FLEET_MAX_REPLICAS - 1), width = 1 + below(2 * count);
    struct server well = {.token_ms = 20, .context = CONTEXT, .lists_context = below(2)};
    turns = 1 + (unsigned)below(3);
    fleet_start(count, &EPISODE);
    fleet_seed(seed);
    for (size_t i = 0; i < count; i++)
        fleet.replicas[i] = well;
    /* An unlisted context shows only beside a longer reply. */
    fleet_run(2 * (unsigned)count, (unsigned)count);

    for (int event = 0; event < EVENTS; event++) {
        size_t i = below(count);
        if (i)
            fleet.replicas[i] = sickened(well);
        else
            fleet.service =
                below(2) ? (struct server){0} : (struct server){.is_down = below(2), .status = 503};
        work(below(2) ? below(SECOND) : below(10 * SECOND), width);
    }
    fleet.service = (struct server){0};
    drain();

    for (size_t i = 0; i < count; i++)
        fleet.replicas[i] = well;
    const struct upstreams *all = engine_upstreams(fleet.engine);
    for (uint64_t ms = 0; ms < MAX_RETURN_MS && upstreams_next_aside(all, NULL); ms += SECOND)
        work(SECOND, count);
    require(!upstreams_next_aside(all, NULL), "every upstream comes back");
    drain();
    fleet_pass(SECOND);

    require(!fleet.outcomes[GROUP_ERROR] && !fleet.outcomes[GROUP_TOO_LONG] &&
                !fleet.outcomes[GROUP_FATAL],
            "no group fails");
    require(fleet.reward == fleet.outcomes[GROUP_SCORED] * FLEET_GROUP_SIZE,
            "no rollout is truncated");
    require(!open_episodes, "every episode is closed");
    for (size_t i = 0; i < all->pool_count; i++)
        pool_foreach (u, all->pools[i].pool)
            require(!u->load && !u->call_count, "no load is left");
    require(!fleet_stop(NULL), "no request is left");
}

TEST(one_well_replica_is_enough)
{
    for (seed = first_seed; seed < first_seed + seed_count; seed++)
        run_schedule();
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    log_set_level(seed_count == 1 ? LOG_INFO : LOG_ERROR);
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_well_replica_is_enough)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
