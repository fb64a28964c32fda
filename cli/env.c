/* rollq env: list, show, check and start environments. */
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/env/opening.h"
#include "cli/env/preview.h"
#include "cli/env/reward_check.h"
#include "cli/env/starter.h"

#define SHOW_EXAMPLE "rollq env show ai2-arc -a '{\"data\": \"sample\"}' -n 2"

struct selection {
    struct env *env;
    enum env_split split;
    int64_t limit;  /* -1 for all. */
    bool has_limit; /* -n was given. */
};

/* Adds ENV and the flags that select examples to `usage`, and calls `act` on those. */
static int run_on_selection(struct usage usage, const char *limit_help, int argc, char **argv,
                            void (*act)(const struct selection *s, struct error *err))
{
    const char *id = NULL, *args = "{}", *split = "train";
    struct selection s = {.limit = INT64_MIN};
    const struct operand operands[] = {{.name = "ENV", .text = &id, .help = ENV_HELP}, {0}};
    const struct flag flags[] = {
        {'a', "env-args", "JSON", ENV_ARGS_HELP, .text = &args},
        {0, "split", "train|eval", "Which examples (default: train)", .text = &split},
        {'n', "num-examples", "N", limit_help, .integer = &s.limit, .min = -1, .max = INT32_MAX},
        {0},
    };
    usage.operands = operands;
    usage.flags = flags;
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    s.has_limit = s.limit != INT64_MIN;
    s.limit = s.has_limit ? s.limit : -1;
    s.split = strcasecmp(split, "eval") == 0 ? ENV_EVAL : ENV_TRAIN;
    if (s.split == ENV_TRAIN && strcasecmp(split, "train") != 0)
        error_set(&err, ERROR_INVALID, "--split takes train or eval, not \"%s\"", split);
    else if (s.limit == 0)
        error_set(&err, ERROR_INVALID, "-n 0 selects no examples; give 1 or more, or -1 for all");
    else
        s.env = open_env_with_args(id, args, &err);
    if (s.env)
        act(&s, &err);
    env_free(s.env);
    return command_finish(&err);
}

/* Examples past the limit are still read, so that bad data among them is reported. */
struct listing {
    struct env *env;
    int64_t limit, count; /* The count includes those past the limit. */
    json_t *kept;         /* NULL prints each example instead. */
};

static bool print_example(struct env *env, json_t *line, struct error *err)
{
    if (!preview_fill_prompt(env, line, err))
        return false;
    json_object_del(line, "row");
    json_print_line(line);
    return true;
}

static bool on_example(void *arg, json_t *example, struct error *err)
{
    struct listing *listing = arg;
    int64_t index = listing->count++;
    if (listing->limit >= 0 && index >= listing->limit)
        return true;
    json_t *line = json_pack("{sI}", "example", (json_int_t)index);
    json_object_update(line, example);
    bool ok = listing->kept ? json_array_append(listing->kept, line) == 0
                            : print_example(listing->env, line, err);
    json_decref(line);
    return ok;
}

static void show(const struct selection *s, struct error *err)
{
    env_load(s->env, s->split, on_example, &(struct listing){.env = s->env, .limit = s->limit},
             err);
}

static int run_show(int argc, char **argv)
{
    const struct usage usage = {
        .command = "env show",
        .summary = "Prints each example as a line of JSON: example, prompt, answer and info.\n"
                   "A built-in environment downloads its data, unless the argument `data` is a\n"
                   "path, or \"sample\" for a few invented examples.",
        .example = SHOW_EXAMPLE,
    };
    return run_on_selection(usage, "The first N examples, or -1 for all (default: -1)", argc, argv,
                            show);
}

/* A user's own file has had no other test, so the split that was not asked for is read too. */
static bool check_other_split(const struct selection *s, struct listing *other, struct error *err)
{
    return !(env_is_custom(s->env) || env_has_own_episode(s->env)) ||
           env_load(s->env, s->split == ENV_TRAIN ? ENV_EVAL : ENV_TRAIN, on_example, other, err);
}

static void print_tools(const json_t *tools)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        char name[128];
        text_copy_printable(name, sizeof name, json_span(json_object_get(function, "name")));
        printf("%s%s%s", i ? "" : "Tools: ", name, i + 1 < json_array_size(tools) ? ", " : ".\n");
    }
}

/* Its prompts and tools may be known only once an episode has started. */
static void check_episodes(const struct selection *s, const struct listing *own,
                           const struct listing *other, struct error *err)
{
    json_t *opening = preview_check(s->env, json_array_get(own->kept, 0), err);
    if (opening && check_rewards(s->env, own->kept, (size_t)own->count, err)) {
        printf("Examples: %lld train, %lld eval.\n",
               (long long)(s->split == ENV_TRAIN ? own : other)->count,
               (long long)(s->split == ENV_TRAIN ? other : own)->count);
        print_tools(json_object_get(opening, "tools"));
        preview_print(opening);
    }
    json_decref(opening);
}

static void check(const struct selection *s, struct error *err)
{
    /* Python may be slow to score, or call a paid judge. */
    enum { COSTLY_EXAMPLES = 5 };
    struct listing listing = {.limit = !s->has_limit && env_is_costly(s->env) ? COSTLY_EXAMPLES
                                                                              : s->limit,
                              .kept = json_array()};
    struct listing other = {.limit = 0};
    bool ok = env_check_services(s->env, err) &&
              env_load(s->env, s->split, on_example, &listing, err) &&
              check_other_split(s, &other, err);
    if (ok)
        env_warn_of_idle_turns(s->env, env_max_turns(s->env));
    if (ok && env_has_own_episode(s->env))
        check_episodes(s, &listing, &other, err);
    else if (ok && check_rewards(s->env, listing.kept, (size_t)listing.count, err))
        print_tools(env_tools(s->env));
    json_decref(listing.kept);
}

static int run_check(int argc, char **argv)
{
    const struct usage usage = {
        .command = "env check",
        .summary = "Shows whether the reward can be gamed: what the gold answer earns, and what\n"
                   "replies that know nothing earn. Fails if a gold answer is marked wrong, as it\n"
                   "is stored or as a model would write it.",
        .example = "rollq env check OpenMed_SciFact -a '{\"data\": \"sample\"}'\n"
                   "rollq env check capitals/env.toml",
    };
    return run_on_selection(
        usage,
        "The first N examples, or -1 for all (default: all, or 5 with Python code or a judge)",
        argc, argv, check);
}

static int run_list(int argc, char **argv)
{
    const struct usage usage = {
        .command = "env list",
        .summary = "Lists the built-in environments.",
        .example = "rollq env list",
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    const char *name, *summary;
    for (size_t i = 0; env_describe(i, &name, &summary); i++)
        printf("%-18s %s\n", name, summary);
    fflush(stdout);
    log_info(
        "an environment may also be FILE.toml, FILE.py, an installed Python package, or openenv");
    return command_finish(&(struct error){0});
}

static int run_init(int argc, char **argv)
{
    const char *name = NULL;
    const struct operand operands[] = {
        {.name = "NAME", .text = &name, .help = "Of the environment, its folder and its run"}, {0}};
    bool is_python = false;
    const struct flag flags[] = {
        {0, "python", NULL, "Write a game of several turns in Python, and not questions in TOML",
         .on = &is_python},
        {0}};
    const struct usage usage = {
        .command = "env init",
        .summary = "Creates the folder NAME with a working environment, its data and a run file.",
        .example = "rollq env init capitals\n"
                   "rollq env init guess --python",
        .operands = operands,
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    struct error err = {0};
    starter_write(name, is_python, &err);
    return command_finish(&err);
}

int command_env(int argc, char **argv)
{
    static const struct command COMMANDS[] = {
        {"list", run_list, "List the built-in environments"},
        {"show", run_show, "Print an environment's examples"},
        {"check", run_check, "Validate an environment, and show whether its reward can be gamed"},
        {"init", run_init, "Write a starter for an environment of your own"},
    };
    static const struct menu MENU = {
        .prefix = "env ",
        .heading = "",
        .footer = "Example:\n  " SHOW_EXAMPLE,
        .commands = COMMANDS,
        .count = COUNT_OF(COMMANDS),
    };
    return command_dispatch(&MENU, argc, argv);
}
