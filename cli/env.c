/* rollq env: list, show, check and start environments. */
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/env_check.h"
#include "cli/env_init.h"
#include "cli/env_tools.h"
#include "cli/flags.h"

/* Returns NULL with `*status` set, or the environment. */
static struct env *select_examples(struct usage usage, int argc, char **argv, enum env_split *split,
                                   int64_t *limit, int *status)
{
    const char *id = NULL, *args = "{}", *split_name = "train";
    *limit = -1;
    const struct operand operands[] = {{.name = "ENV", .text = &id}, {0}};
    const struct flag flags[] = {
        {'a', "env-args", "JSON", "The environment's arguments", .text = &args},
        {0, "split", "train|eval", "Which examples (default: train)", .text = &split_name},
        {'n', "num-examples", "N", "Only the first N (default: -1, all)", .integer = limit,
         .min = -1, .max = INT32_MAX},
        {0},
    };
    usage.operands = operands;
    usage.flags = flags;
    if (!flags_parse(&usage, argc, argv, status))
        return NULL;

    struct error err = {0};
    *split = strcasecmp(split_name, "eval") == 0 ? ENV_EVAL : ENV_TRAIN;
    if (*split == ENV_TRAIN && strcasecmp(split_name, "train") != 0)
        error_set(&err, ERROR_INVALID, "--split takes train or eval, not \"%s\"", split_name);
    else if (*limit == 0)
        error_set(&err, ERROR_INVALID, "-n 0 selects no examples; give 1 or more, or -1 for all");
    struct env *env = err.kind ? NULL : open_env_with_args(id, args, &err);
    if (!env)
        *status = log_failure(&err);
    return env;
}

struct listing {
    int64_t limit;
    int64_t count;
    json_t *kept; /* NULL prints each example instead. */
};

static bool on_example(void *arg, json_t *example, __attribute__((unused)) struct error *err)
{
    struct listing *listing = arg;
    if (listing->count == listing->limit)
        return true;
    json_t *line = json_pack("{sI}", "example", (json_int_t)listing->count++);
    json_object_update(line, example);
    if (listing->kept)
        json_array_append(listing->kept, line);
    else
        json_print_line(line);
    json_decref(line);
    return true;
}

static int run_show(int argc, char **argv)
{
    const struct usage usage = {
        .command = "env show",
        .summary = "Prints each example as a line of JSON: example, prompt, answer and info.",
        .example = "rollq env show ai2-arc -a '{\"data\": \"sample\"}' -n 2",
    };
    struct listing listing = {0};
    enum env_split split;
    int status;
    struct env *env = select_examples(usage, argc, argv, &split, &listing.limit, &status);
    if (!env)
        return status;
    struct error err = {0};
    env_load(env, split, on_example, &listing, &err);
    env_free(env);
    return finish_command(&err);
}

/* A user's own file has had no other test, so the split that was not asked for is read too. */
static bool check_other_split(struct env *env, enum env_split split, struct error *err)
{
    struct listing none = {.limit = 0};
    return !env_is_custom(env) ||
           env_load(env, split == ENV_TRAIN ? ENV_EVAL : ENV_TRAIN, on_example, &none, err);
}

static void print_tools(const struct env *env)
{
    const json_t *tools = env_tools(env);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        char name[128];
        text_copy_printable(name, sizeof name, json_span(json_object_get(function, "name")));
        printf("%s%s%s", i ? "" : "Tools: ", name, i + 1 < json_array_size(tools) ? ", " : ".\n");
    }
}

static int run_check(int argc, char **argv)
{
    const struct usage usage = {
        .command = "env check",
        .summary = "Shows whether the reward can be gamed: what the gold answer earns, and what\n"
                   "replies that know nothing earn. Fails if a gold answer is marked wrong.",
        .example = "rollq env check OpenMed_SciFact -a '{\"data\": \"sample\"}'",
    };
    struct listing listing = {0};
    enum env_split split;
    int status;
    struct env *env = select_examples(usage, argc, argv, &split, &listing.limit, &status);
    if (!env)
        return status;
    struct error err = {0};
    listing.kept = json_array();
    if (env_check_services(env, &err) && env_load(env, split, on_example, &listing, &err) &&
        check_other_split(env, split, &err) && check_rewards(env, listing.kept, &err))
        print_tools(env);
    json_decref(listing.kept);
    env_free(env);
    return finish_command(&err);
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
    return 0;
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} ACTIONS[] = {
    {"list", run_list, "List the built-in environments"},
    {"show", run_show, "Print an environment's examples"},
    {"check", run_check, "Validate it, and show whether its reward can be gamed"},
    {"init", run_env_init, "Write a starter for an environment of your own"},
};

static void print_actions(FILE *out)
{
    fputs("Usage: rollq env COMMAND [options]\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT_OF(ACTIONS); i++)
        fprintf(out, "  %-8s %s\n", ACTIONS[i].name, ACTIONS[i].summary);
    fputs("\nExample:\n  rollq env show ai2-arc -a '{\"data\": \"sample\"}' -n 2\n", out);
}

int command_env(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        print_actions(stdout);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(ACTIONS); i++)
        if (strcmp(name, ACTIONS[i].name) == 0)
            return ACTIONS[i].run(argc - 1, argv + 1);
    if (*name)
        log_error("unknown command \"env %s\"", name);
    print_actions(stderr);
    return ERROR_INVALID;
}
