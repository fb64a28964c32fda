/* rollq score: score saved transcripts again. */
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/env/opening.h"
#include "cli/env/scoring.h"
#include "envs/data/reader.h"
#include "envs/saved/rollout.h"
#include "envs/saved/trace.h"

enum { MAX_NAMED_ENVS = 16 };

struct rescoring {
    struct scoring *scoring;
    const char *name; /* Of the environment, in a run. */
    json_t *passed;   /* The names of others, as keys. */
    json_t *origin;   /* Of the rollout in hand, in an export or an episode; or NULL. */
    bool needs_answer;
    size_t rows;
    size_t failed_now;    /* The scorer failed. */
    size_t failed_before; /* The rollout was saved as a failure. */
};

static void print_line_take(const struct rescoring *r, json_t *line)
{
    json_object_update(line, r->origin);
    json_print_line(line);
    json_decref(line);
}

static void print_failure(const struct rescoring *r, const char *reason)
{
    print_line_take(r, json_pack("{sn sn s{} ss}", "parsed", "reward", "metrics", "error", reason));
}

static void print_score(const struct rescoring *r, const struct score *score)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < score->metric_count; i++)
        json_object_set_new(metrics, score->metrics[i].name, json_real(score->metrics[i].value));
    json_t *parsed = score->parsed.data ? json_of_span(buf_span(&score->parsed)) : json_null();
    print_line_take(r, json_pack("{so sf so sO*}", "parsed", parsed, "reward", score->reward,
                                 "metrics", metrics, "notes", score->notes));
}

static void score_one(struct rescoring *r, const json_t *example,
                      const struct transcript *completion)
{
    struct score score = {0};
    struct error why = {0};
    if (score_and_wait(r->scoring, example, completion, &score, &why)) {
        print_score(r, &score);
    } else {
        print_failure(r, why.text);
        r->failed_now++;
    }
    score_free(&score);
}

static bool score_rollout(struct rescoring *r, struct row *row)
{
    r->rows++;
    if (row_find(row, "error")) {
        print_failure(r, "the rollout was saved as a failure");
        r->failed_before++;
        return true;
    }
    struct transcript completion = {0};
    saved_completion(row, &completion);
    json_t *example = saved_example(row);
    if (row_ok(row))
        score_one(r, example, &completion);
    json_decref(example);
    transcript_free(&completion);
    return row_ok(row);
}

/* One of the rollouts on a line. Takes `value` and `origin`. */
static void score_part_take(struct rescoring *r, const struct row *line, json_t *value,
                            json_t *origin)
{
    struct row part = *line;
    part.value = value;
    r->origin = origin;
    if (row_ok(line))
        score_rollout(r, &part);
    r->origin = NULL;
    json_decref(origin);
    json_decref(value);
}

/* A line of vf-eval's traces.jsonl. An episode that failed may have no trace. */
static bool score_episode(struct rescoring *r, struct row *row)
{
    size_t count = json_array_size(row_list(row, "traces"));
    for (size_t i = 0; (i == 0 || i < count) && row_ok(row); i++) {
        if (json_is_false(row_find(row, row_path(row, "traces[%zu].agent.trainable", i))) &&
            count > 1)
            continue;
        json_t *one = saved_trace_row(row, i);
        if (r->needs_answer && !json_object_get(one, "error") && !json_object_get(one, "answer"))
            row_refuse(row, row_path(row, "traces[%zu].task.data.answer", i),
                       "is missing, and the environment compares with it; add it to each line");
        score_part_take(r, row, one,
                        json_pack("{sO* sO* sI}", "id", row_find(row, "id"), "example",
                                  row_find(row, "task.data.idx"), "trace", (json_int_t)i));
    }
    return row_ok(row);
}

/* A line of `rollq export`, whose rollouts share what they do not have themselves. */
static bool score_group(struct rescoring *r, struct row *row)
{
    const char *name = json_string_value(row_find(row, "env"));
    if (name && strcmp(name, r->name) != 0) {
        if (json_object_size(r->passed) < MAX_NAMED_ENVS)
            json_object_set_new(r->passed, name, json_true());
        return true;
    }
    json_t *rollouts = row_list(row, "rollouts");
    for (size_t i = 0; i < json_array_size(rollouts) && row_ok(row); i++) {
        json_t *one = json_copy(row->value);
        json_object_update(one, json_array_get(rollouts, i));
        score_part_take(r, row, one,
                        json_pack("{sO* sO* sI}", "id", row_find(row, "id"), "example",
                                  row_find(row, "example"), "rollout", (json_int_t)i));
    }
    return row_ok(row);
}

static bool on_row(void *arg, struct row *row)
{
    if (row_find(row, "completion"))
        return score_rollout(arg, row);
    if (row_find(row, "rollouts"))
        return score_group(arg, row);
    if (row_find(row, "traces"))
        return score_episode(arg, row);
    bool ends_round = row_find(row, "expected") && row_find(row, "min_version");
    return ends_round || score_rollout(arg, row);
}

static void name_passed(const struct rescoring *r, struct error *err)
{
    struct buf names = {0};
    for (void *at = json_object_iter(r->passed); at; at = json_object_iter_next(r->passed, at)) {
        char name[128];
        text_copy_printable(name, sizeof name, span_of(json_object_iter_key(at)));
        buf_printf(&names, "%s%s", names.size ? ", " : "", name);
    }
    if (names.size && r->rows)
        log_info("left out the groups of %s", names.data);
    else if (names.size && !err->kind)
        error_invalid(err, "no group is of %s; choose among %s with --name", r->name, names.data);
    buf_free(&names);
}

int command_score(int argc, char **argv)
{
    const char *id = NULL, *path = "", *args = "{}", *name = NULL;
    const struct operand operands[] = {
        {.name = "ENV", .text = &id, .help = ENV_HELP},
        {.name = "FILE.jsonl", .text = &path, .help = "The transcripts, or - for standard input"},
        {0}};
    const struct flag flags[] = {
        {'a', "env-args", "JSON", ENV_ARGS_HELP, .text = &args},
        {0, "name", "NAME",
         "In an export, the name that the run gave the environment (default: its own)",
         .text = &name},
        {0},
    };
    const struct usage usage = {
        .command = "score",
        .summary = "Scores saved transcripts again, with no model. Each line has `completion` and\n"
                   "`answer`, and may have `prompt` and `info`. What `rollq eval -s` and\n"
                   "`rollq export` write works too, and so does vf-eval's traces.jsonl.\n"
                   "Prints a line of JSON for each rollout: parsed, reward and metrics.",
        .example = "rollq score ai2-arc results.jsonl -a '{\"strict\": true}'\n"
                   "rollq export capitals | rollq score capitals/env.toml -",
        .operands = operands,
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    struct env *env = open_env_with_args(id, args, &err);
    struct rescoring r = {.passed = json_object()};
    if (env && env_check_scorers(env, &err)) {
        if (env_scores_groups(env))
            log_warning("a reward depends on the group, and here each line is a group of one");
        r.name = name ? name : env_name(env);
        r.needs_answer = env_has_gold(env);
        r.scoring = scoring_new(env);
        if (strcmp(path, "-") == 0)
            data_read_stdin(on_row, &r, &err);
        else
            data_read_file(path, on_row, &r, &err);
    }
    name_passed(&r, &err);
    json_decref(r.passed);
    scoring_free(r.scoring);
    env_free(env);
    if (r.failed_before)
        log_warning("%zu of %zu rollouts were saved as failures, and have no reward",
                    r.failed_before, r.rows);
    if (r.failed_now && !err.kind)
        error_set(&err, ERROR_FAILED, "%zu of %zu rollouts could not be scored; see their `error`",
                  r.failed_now, r.rows);
    return command_finish(&err);
}
