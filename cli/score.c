/* rollq score: score saved transcripts again. */
#include "base/log.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/env/opening.h"
#include "cli/env/scoring.h"
#include "envs/data/reader.h"
#include "envs/saved.h"

struct rescoring {
    struct scoring *scoring;
    size_t rows;
    size_t failed_now;    /* The scorer failed. */
    size_t failed_before; /* The rollout was saved as a failure. */
};

static void print_line_take(json_t *line)
{
    json_print_line(line);
    json_decref(line);
}

static void print_failure(const char *reason)
{
    print_line_take(json_pack("{sn sn s{} ss}", "parsed", "reward", "metrics", "error", reason));
}

static void print_score(const struct score *score)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < score->metric_count; i++)
        json_object_set_new(metrics, score->metrics[i].name, json_real(score->metrics[i].value));
    json_t *parsed = score->parsed.data ? json_of_span(buf_span(&score->parsed)) : json_null();
    print_line_take(json_pack("{so sf so sO*}", "parsed", parsed, "reward", score->reward,
                              "metrics", metrics, "notes", score->notes));
}

static void score_one(struct rescoring *r, const json_t *example,
                      const struct transcript *completion)
{
    struct score score = {0};
    struct error why = {0};
    if (score_and_wait(r->scoring, example, completion, &score, &why)) {
        print_score(&score);
    } else {
        print_failure(why.text);
        r->failed_now++;
    }
    score_free(&score);
}

static bool on_row(void *arg, struct row *row)
{
    struct rescoring *r = arg;
    r->rows++;
    if (row_find(row, "error")) {
        print_failure("the rollout was saved as a failure");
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

int command_score(int argc, char **argv)
{
    const char *id = NULL, *path = NULL, *args = "{}";
    const struct operand operands[] = {
        {.name = "ENV", .text = &id}, {.name = "FILE.jsonl", .text = &path}, {0}};
    const struct flag flags[] = {
        {'a', "env-args", "JSON", "The environment's arguments", .text = &args}, {0}};
    const struct usage usage = {
        .command = "score",
        .summary = "Scores saved transcripts without loading data. Each line has `completion` and\n"
                   "`answer`, and may have `prompt` and `info`; FILE may be - for standard input.\n"
                   "Prints a line of JSON for each: parsed, reward and metrics.",
        .example = "rollq score ai2-arc results.jsonl -a '{\"strict\": true}'",
        .operands = operands,
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    struct env *env = open_env_with_args(id, args, &err);
    struct rescoring r = {0};
    if (env && env_check_scorers(env, &err)) {
        if (env_scores_groups(env))
            log_warning("a reward depends on the group, and here each line is a group of one");
        r.scoring = scoring_new(env);
        if (strcmp(path, "-") == 0)
            data_read_stdin(on_row, &r, &err);
        else
            data_read_file(path, on_row, &r, &err);
    }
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
