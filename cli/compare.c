/* rollq compare */
#include "base/log.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/compare/comparison.h"

static void warn_of_other_measure(const struct saved_eval *a, const struct saved_eval *b)
{
    static const char *const KEYS[] = {"env_id", "env_fingerprint"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const json_t *x = json_object_get(a->metadata, KEYS[i]);
        const json_t *y = json_object_get(b->metadata, KEYS[i]);
        if (x && y && !json_equal(x, y)) {
            log_warning("the two environments differ, so their rewards may not mean the same");
            return;
        }
    }
}

int command_compare(int argc, char **argv)
{
    const char *paths[2] = {0};
    int64_t shown = 10;
    bool as_json = false;
    const struct operand operands[] = {
        {.name = "PATH_A", .text = &paths[0], .help = "The baseline"},
        {.name = "PATH_B", .text = &paths[1], .help = "The other; each difference is B minus A"},
        {0}};
    const struct flag flags[] = {
        {'n', "show", "N", "List the N examples that changed most, or -1 for all (default: 10)",
         .integer = &shown, .min = -1, .max = INT32_MAX},
        {0, "json", NULL, "Print one JSON object, with every example that changed", .on = &as_json},
        {0},
    };
    const struct usage usage = {
        .command = "compare",
        .summary = "Compares two saved evaluations on the examples that both have. Each is a\n"
                   "folder that `rollq eval -s` or vf-eval saved, or its results.jsonl.",
        .example = "rollq compare outputs/evals/ai2-arc--base/1f0c93ab "
                   "outputs/evals/ai2-arc--tuned/77d2e410",
        .operands = operands,
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    struct roster roster = {json_object(), json_array()};
    struct saved_eval a = {0}, b = {0};
    json_t *comparison = NULL;
    if (saved_eval_read(&a, paths[0], &roster, &err) &&
        saved_eval_read(&b, paths[1], &roster, &err)) {
        warn_of_other_measure(&a, &b);
        comparison = comparison_make(&a, &b, &roster, &err);
    }
    if (comparison && as_json)
        json_print_line(comparison);
    else if (comparison)
        comparison_print(comparison, (size_t)shown);
    json_decref(comparison);
    json_decref(roster.places);
    json_decref(roster.list);
    saved_eval_free(&a);
    saved_eval_free(&b);
    return command_finish(&err);
}
