/* rollq status */
#include "cli/commands.h"
#include "cli/inspect/summary.h"
#include "cli/inspect/visit.h"

static bool show(struct visit *v, void *as_json, struct error *err)
{
    return summary_print(v->redis, v->run, *(bool *)as_json, err);
}

int command_status(int argc, char **argv)
{
    struct visit v;
    visit_init(&v);
    bool as_json = false;
    const struct usage usage = {
        .command = "status",
        .summary = "Shows where a run stands.",
        .example = "rollq status bio --json",
        .operands = (const struct operand[]){{.name = "RUN", .text = &v.run}, {0}},
        .flags =
            (const struct flag[]){{0, "json", NULL, "As one JSON object", .on = &as_json}, {0}},
        .more_flags = v.flags,
    };
    int status;
    return flags_parse(&usage, argc, argv, &status) ? visit_run(&v, show, &as_json) : status;
}
