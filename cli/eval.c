/* rollq eval: vf-eval's flags and files, on the engine that training uses. */
#include "base/log.h"
#include "broker/balance/traffic.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/env/opening.h"
#include "cli/eval/evaluation.h"
#include "cli/eval/report.h"
#include "proto/sampling.h"
#include "worker/model/access.h"

enum { MAX_ROLLOUTS_PER_EXAMPLE = 65536, MAX_CONCURRENT = 65536, MAX_OUTAGE_SECONDS = 30 * 86400 };

enum { ADAPTIVE = -2 }; /* No -c can give it. */

struct arguments {
    const char *env_id, *env_args;
    int64_t examples, rollouts, concurrency, retries;
    const char *sampling;
    int64_t max_tokens;   /* Negative when not given. */
    double temperature;   /* Likewise. */
    int64_t shuffle_seed; /* Likewise. */
    bool shuffle, save, verbose, independent, as_json;
    const char *output_root, *resume;
    double outage_seconds;
    struct target target;
};

static bool parse_arguments(struct arguments *a, int argc, char **argv, int *status)
{
    const struct operand operands[] = {{.name = "ENV", .text = &a->env_id, .help = ENV_HELP}, {0}};
    const struct flag flags[] = {
        {'a', "env-args", "JSON", ENV_ARGS_HELP, .text = &a->env_args},
        {'n', "num-examples", "N", "The first N examples, or -1 for all (default: 5)",
         .integer = &a->examples, .min = -1, .max = INT32_MAX},
        {0, "shuffle", NULL, "Take them at random, not from the start", .on = &a->shuffle},
        {0, "shuffle-seed", "N", "Shuffle with this seed (default: 0)", .integer = &a->shuffle_seed,
         .min = 0, .max = 1e15},
        {'r', "rollouts-per-example", "N", "Rollouts of each example (default: 3)",
         .integer = &a->rollouts, .min = 1, .max = MAX_ROLLOUTS_PER_EXAMPLE},
        {'t', "max-tokens", "N", "The token limit for each reply (default: the server's)",
         .integer = &a->max_tokens, .min = 1, .max = INT32_MAX},
        {'T', "temperature", "X", "The sampling temperature (default: the server's)",
         .number = &a->temperature, .min = 0, .max = 100},
        {'S', "sampling-args", "JSON",
         "More fields for each request; wins over -t and -T (default: {})", .text = &a->sampling},
        {'c', "max-concurrent", "N",
         "Rollouts at once, or -1 for all (default: adapts to the server's /metrics, else 32)",
         .integer = &a->concurrency, .min = -1, .max = MAX_CONCURRENT},
        {'s', "save-results", NULL,
         "Save results.jsonl and metadata.json in a new folder under outputs/evals/",
         .on = &a->save},
        {'o', "output-dir", "DIR", "Save under DIR/evals/; implies -s (default: outputs)",
         .text = &a->output_root},
        {'R', "resume", "PATH",
         "Go on with a saved evaluation (default PATH: the newest unfinished one with these "
         "settings)",
         .text = &a->resume, .value_optional = true},
        {0, "max-retries", "N", "Further tries of a failed request (default: 10)",
         .integer = &a->retries, .min = 0, .max = 100},
        {0, "outage-seconds", "SECONDS",
         "How long to wait for a server that went down (default: 600)",
         .number = &a->outage_seconds, .min = 0, .max = MAX_OUTAGE_SECONDS},
        {0, "json", NULL, "Print the figures as one JSON object", .on = &a->as_json},
        {'v', "verbose", NULL, "Log each rollout's reward or error", .on = &a->verbose},
        {'i', "independent-scoring", NULL, "Score each rollout alone, even with group rewards",
         .on = &a->independent},
        {0},
    };
    const struct usage usage = {
        .command = "eval",
        .summary = "Runs a model on an environment's evaluation examples and prints its rewards.\n"
                   "Takes the main flags of vf-eval 0.1.14, saves its files, and needs no Redis.",
        .example = "rollq eval capitals/env.toml -b http://localhost:8000/v1\n"
                   "rollq eval ai2-arc -b http://localhost:8000/v1 -a '{\"data\": \"sample\"}' -n "
                   "4 -t 1024 -s",
        .operands = operands,
        .flags = flags,
        .more_flags = a->target.flags,
    };
    return flags_parse(&usage, argc, argv, status);
}

/* -S wins over -t and -T, as in vf-eval. */
static json_t *read_sampling(const struct arguments *a, struct error *err)
{
    json_t *flags =
        json_pack("{so* so*}", "max_tokens", a->max_tokens < 0 ? NULL : json_integer(a->max_tokens),
                  "temperature", a->temperature < 0 ? NULL : json_real(a->temperature));
    json_t *sampling = sampling_parse(a->sampling, flags, err);
    if (!sampling)
        error_add_context(err, "-S takes a JSON object, such as '{\"top_k\": 20}'");
    json_decref(flags);
    return sampling;
}

/* Mistakes on the command line come first, and a download comes last. */
static bool make_plan(struct plan *plan, struct arguments *a, struct error *err)
{
    if (a->examples == 0)
        return error_invalid(err, "-n 0 selects no examples; give 1 or more, or -1 for all");
    if (a->concurrency == 0)
        return error_invalid(err, "-c 0 would run nothing; give 1 or more, or -1 for all");
    plan->env = open_env_with_args(a->env_id, a->env_args, err);
    if (!plan->env || !target_resolve(&a->target, err))
        return false;
    plan->env_args = json_parse(span_of(a->env_args), err);
    plan->names_service = env_url(plan->env);
    plan->rollouts_per_example = (size_t)a->rollouts;
    plan->base_url = target_url(&a->target);
    plan->sampling = read_sampling(a, err);
    if (!plan->sampling || !target_reach(&a->target, err) || !env_check_services(plan->env, err))
        return false;
    if (env_url(plan->env))
        json_object_set(plan->env_args, env_url_arg(plan->env), env_url(plan->env));
    plan->model = a->target.model;
    plan->shuffle_seed = a->shuffle && a->shuffle_seed < 0 ? 0 : a->shuffle_seed;
    return plan_load(plan, a->examples, err);
}

static bool open_archive(struct archive *archive, const struct arguments *a, struct tally *tally,
                         struct error *err)
{
    const char *root = a->output_root ? a->output_root : "outputs";
    bool search = a->resume && !*a->resume;
    char *found = search ? archive_find_unfinished(root, tally->plan) : NULL;
    const char *earlier = search ? found : a->resume;
    if (search && !found)
        log_info("no unfinished evaluation under %s has these settings; starting a new one", root);
    bool ok = earlier ? archive_resume(archive, earlier, tally, err)
                      : archive_create(archive, root, tally->plan, err);
    if (ok && earlier)
        log_info("resuming %s, which has %zu of %zu rollouts", archive->folder, tally_scored(tally),
                 plan_rollouts(tally->plan));
    else if (ok)
        log_info("saving to %s", archive->folder);
    free(found);
    return ok;
}

static size_t choose_concurrency(const struct arguments *a, const struct plan *plan)
{
    size_t wanted = a->concurrency < 0 ? MAX_CONCURRENT : (size_t)a->concurrency;
    if (a->concurrency == ADAPTIVE)
        wanted = access_capacity() > FIRST_LIMIT ? access_capacity() : FIRST_LIMIT;
    return access_fit_concurrency(wanted < plan_rollouts(plan) ? wanted : plan_rollouts(plan));
}

static void conclude(const struct tally *tally, const char *folder, double seconds, bool as_json,
                     struct error *err)
{
    if (as_json) {
        report_print_json(tally, seconds, folder);
    } else if (tally_finished(tally)) {
        report_print(tally, seconds);
        if (folder)
            printf("Saved:     %s\n", folder);
    }
    if (!err->kind && !tally_scored(tally))
        error_set(err, ERROR_FAILED, "every rollout failed");
    else if (err->kind && folder && tally_scored(tally))
        error_set(err, err->kind, "%s; to go on, repeat the command with -R %s", err->text, folder);
}

static void evaluate(const struct arguments *a, const struct plan *plan, struct error *err)
{
    struct tally tally;
    struct archive archive = {0};
    tally_init(&tally, plan);
    bool saving = a->save || a->output_root || a->resume;
    if (!saving || open_archive(&archive, a, &tally, err)) {
        const struct evaluation_options options = {
            .target = &a->target,
            .tally = &tally,
            .archive = saving ? &archive : NULL,
            .concurrency = choose_concurrency(a, plan),
            .adapts = a->concurrency == ADAPTIVE,
            .outage_seconds = a->outage_seconds,
            .in_groups = env_scores_groups(plan->env) && !a->independent,
            .verbose = a->verbose,
        };
        double seconds;
        evaluation_run(&options, &seconds, err);
        conclude(&tally, archive.folder, seconds, a->as_json, err);
    }
    archive_close(&archive);
    tally_free(&tally);
}

int command_eval(int argc, char **argv)
{
    struct arguments a = {
        .env_args = "{}",
        .examples = 5,
        .rollouts = 3,
        .concurrency = ADAPTIVE,
        .retries = 10,
        .sampling = "{}",
        .max_tokens = -1,
        .temperature = -1,
        .shuffle_seed = -1,
        .outage_seconds = 600,
    };
    target_init(&a.target);
    int status;
    if (parse_arguments(&a, argc, argv, &status)) {
        a.target.inference.max_retries = (uint32_t)a.retries;
        struct error err = {0};
        struct plan plan = {0};
        if (make_plan(&plan, &a, &err))
            evaluate(&a, &plan, &err);
        plan_free(&plan);
        status = command_finish(&err);
    }
    target_free(&a.target);
    return status;
}
