#include "cli/env/scoring.h"

#include "base/net/loop.h"
#include "worker/engine/engine.h"

enum { MAX_RETRIES = 3, OUTAGE_MS = 5000 };

struct scoring {
    struct env *env;
    struct inference no_replicas;
    struct engine *engine;
    struct score *score;
    struct error *err;
    bool is_done, is_scored;
};

struct scoring *scoring_new(struct env *env)
{
    struct scoring *s = mem_new(1, sizeof *s);
    s->env = env;
    s->no_replicas = (struct inference){.api_key_var = "", .max_retries = MAX_RETRIES};
    struct engine_options options = {.inference = &s->no_replicas,
                                     .max_rollouts = 1,
                                     .outage_ms = OUTAGE_MS,
                                     .outage_setting = ""};
    s->engine = mem_check(engine_new(&options, &(struct error){0}));
    return s;
}

void scoring_free(struct scoring *s)
{
    if (s)
        engine_free(s->engine);
    free(s);
}

static void on_scored(void *arg, const struct group_result *result)
{
    struct scoring *s = arg;
    struct score *score = &result->rollouts[0]->episode.score;
    s->is_done = true;
    s->is_scored = result->outcome == GROUP_SCORED;
    *s->score = *score;
    *score = (struct score){0};
    if (!s->is_scored)
        error_set(s->err, ERROR_FAILED, "%s", result->reason);
}

bool score_and_wait(struct scoring *s, const json_t *example, const struct transcript *completion,
                    struct score *score, struct error *err)
{
    s->score = score;
    s->err = err;
    s->is_done = false;
    struct job job = {.env = s->env, .example = (json_t *)example, .completion = completion};
    engine_start(s->engine, &job, 1, on_scored, s);
    loop_run_until(&s->is_done);
    return s->is_scored;
}
