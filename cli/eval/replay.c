#include "cli/eval/replay.h"

#include <errno.h>

#include "base/text.h"
#include "cli/eval/output.h"

/* A Python environment may write its prompt as it starts. */
static bool is_same_example(const struct env *env, const json_t *output, const json_t *example)
{
    return (env_is_hosted(env) ||
            json_equal(json_object_get(output, "prompt"), json_object_get(example, "prompt"))) &&
           span_equal(json_span(json_object_get(output, "answer")),
                      json_span(json_object_get(example, "answer")));
}

static bool check_output(const json_t *output, const struct tally *tally, struct error *err)
{
    const json_t *example_id = json_object_get(output, "example_id");
    size_t id = (size_t)json_integer_value(example_id);
    if (!json_is_integer(example_id) || id >= plan_examples(tally->plan))
        return error_invalid(err, "`example_id` must be a number below %zu",
                             plan_examples(tally->plan));
    if (!json_is_number(json_object_get(output, "reward")))
        return error_invalid(err, "`reward` must be a number");
    if (!is_same_example(tally->plan->env, output, json_array_get(tally->plan->examples, id)))
        return error_invalid(err,
                             "example %zu now has another prompt or answer, so the data has "
                             "changed; leave out -R",
                             id);
    if (tally->examples[id].scored == tally->plan->rollouts_per_example)
        return error_invalid(err, "example %zu has too many rollouts; remove this line", id);
    return true;
}

static bool replay_line(struct span line, struct tally *tally, FILE *kept, struct error *err)
{
    bool whole = text_ends_with(line, "\n");
    line = text_trim(text_without_bom(line));
    struct error why;
    json_t *output = json_parse(line, &why);
    if (!output)
        return !whole || !line.size || error_invalid(err, "%s; mend or remove this line", why.text);
    bool failed = output_failed(output), ok = failed || check_output(output, tally, err);
    if (ok && !failed) {
        tally_add(tally, output);
        if (kept)
            fprintf(kept, "%.*s\n", SPAN_ARGS(line));
    }
    json_decref(output);
    return ok;
}

bool replay_results(const char *path, struct tally *tally, FILE *kept, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_invalid(err, "cannot read %s: %s", path, strerror(errno));
    char *line = NULL;
    size_t capacity = 0, number = 0;
    bool ok = true;
    for (ssize_t size; ok && (size = getline(&line, &capacity, file)) > 0;) {
        number++;
        ok = replay_line((struct span){line, (size_t)size}, tally, kept, err) ||
             error_prefix(err, "cannot resume from %s:%zu", path, number);
    }
    if (ok && !feof(file))
        ok = error_fail(err, "cannot read %s: %s", path, strerror(errno));
    free(line);
    fclose(file);
    return ok;
}
