/* rollq status */
#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "cli/inspect/summary.h"

static void show(const struct run_connection *c, void *as_json, struct error *err)
{
    summary_print(c->redis, c->run, *(bool *)as_json, err);
}

int command_status(int argc, char **argv)
{
    bool as_json = false;
    const struct usage usage = {
        .command = "status",
        .summary = "Shows where a run stands.",
        .example = "rollq status bio --json",
        .flags =
            (const struct flag[]){{0, "json", NULL, "As one JSON object", .on = &as_json}, {0}},
    };
    return run_command(usage, argc, argv, show, &as_json);
}
