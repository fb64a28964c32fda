#include "cli/eval/replay.h"

#include "cli/eval/output.h"
#include "cli/eval/results.h"

struct replay {
    struct tally *tally;
    FILE *kept;
};

/* An episode may write its prompt as it starts. */
static bool is_same_example(const struct env *env, const json_t *output, const json_t *example)
{
    return (env_has_own_episode(env) ||
            json_equal(json_object_get(output, "prompt"), json_object_get(example, "prompt"))) &&
           span_equal(json_span(json_object_get(output, "answer")),
                      json_span(json_object_get(example, "answer")));
}

static bool check_output(const json_t *output, const struct tally *tally, struct error *err)
{
    const json_t *example_id = json_object_get(output, "example_id");
    size_t id = (size_t)json_integer_value(example_id);
    size_t place = plan_place_of(tally->plan, example_id);
    if (place >= plan_examples(tally->plan) && tally->plan->ids)
        return error_invalid(err, "`example_id` is none of those that the shuffle takes, so the "
                                  "data has changed; leave out -R");
    if (place >= plan_examples(tally->plan))
        return error_invalid(err, "`example_id` must be a number below %zu",
                             plan_examples(tally->plan));
    if (!json_is_number(json_object_get(output, "reward")))
        return error_invalid(err, "`reward` must be a number");
    if (!is_same_example(tally->plan->env, output, json_array_get(tally->plan->examples, place)))
        return error_invalid(err,
                             "example %zu now has another prompt or answer, so the data has "
                             "changed; leave out -R",
                             id);
    if (tally->examples[place].scored == tally->plan->rollouts_per_example)
        return error_invalid(err, "example %zu has too many rollouts; remove this line", id);
    return true;
}

static bool replay_output(void *arg, json_t *output, struct span line, struct error *err)
{
    struct replay *r = arg;
    if (output_failed(output))
        return true;
    if (!check_output(output, r->tally, err))
        return false;
    tally_add(r->tally, output);
    if (r->kept)
        fprintf(r->kept, "%.*s\n", SPAN_ARGS(line));
    return true;
}

bool replay_results(const char *path, struct tally *tally, FILE *kept, struct error *err)
{
    return results_read(path, "resume from", replay_output, &(struct replay){tally, kept}, err);
}
