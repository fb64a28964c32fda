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
        .summary =
            "Shows where a run stands: its step, its rewards, any server that is set aside,\n"
            "and any sign that it will not learn. The run may be live or stopped.",
        .example = "rollq status capitals",
        .flags =
            (const struct flag[]){{0, "json", NULL, "Print it as one JSON object", .on = &as_json},
                                  {0}},
    };
    return run_command(usage, argc, argv, show, &as_json);
}
