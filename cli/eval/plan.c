#include "cli/eval/plan.h"

#include "base/rng.h"
#include "cli/env/earning_check.h"

static void shuffle(struct plan *plan, int64_t count)
{
    json_t *all = plan->examples;
    size_t size = plan->split_size = json_array_size(all);
    plan->ids = mem_new(size + 1, sizeof *plan->ids);
    plan->places = mem_new(size + 1, sizeof *plan->places);
    for (size_t id = 0; id < size; id++)
        plan->ids[id] = id;
    rng_shuffle(&(struct rng){(uint64_t)plan->shuffle_seed}, plan->ids, size, sizeof *plan->ids);
    plan->examples = json_array();
    for (size_t place = 0; place < size; place++) {
        plan->places[plan->ids[place]] = place;
        if (count < 0 || place < (size_t)count)
            json_array_append(plan->examples, json_array_get(all, plan->ids[place]));
    }
    json_decref(all);
}

static char *fingerprint(const struct env *env)
{
    struct buf frozen = {0};
    char hex[SHA256_HEX_SIZE];
    env_freeze(env, &frozen);
    env_fingerprint(env, buf_span(&frozen), hex);
    buf_free(&frozen);
    return mem_strdup(hex);
}

bool plan_load(struct plan *plan, int64_t count, struct error *err)
{
    plan->examples = env_load_first(plan->env, ENV_EVAL, plan->shuffle_seed < 0 ? count : -1, err);
    if (!plan->examples)
        return false;
    if (plan->shuffle_seed >= 0)
        shuffle(plan, count);
    env_warn_of_idle_turns(plan->env, env_max_turns(plan->env));
    earning_check_some(plan->env, plan->examples, plan->ids);
    if (env_is_custom(plan->env))
        plan->env_print = fingerprint(plan->env);
    return true;
}

void plan_free(struct plan *plan)
{
    json_decref(plan->examples);
    json_decref(plan->sampling);
    json_decref(plan->env_args);
    env_free(plan->env);
    free(plan->ids);
    free(plan->places);
    free(plan->env_print);
}

size_t plan_id_of(const struct plan *plan, size_t place)
{
    return plan->ids ? plan->ids[place] : place;
}

size_t plan_place_of(const struct plan *plan, const json_t *id)
{
    size_t number = json_is_integer(id) ? (size_t)json_integer_value(id) : SIZE_MAX;
    if (!plan->places)
        return number;
    return number < plan->split_size ? plan->places[number] : SIZE_MAX;
}
