/* rollq rewind */
#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "proto/store/state.h"
#include "proto/store/store.h"

static void rewind_run(const struct run_connection *c, void *arg, struct error *err)
{
    const char *step = *(const char **)arg;
    struct run_state state;
    if (!store_read_state(c->redis, c->run, &state, err))
        return;
    int64_t generation = store_rewind(c->redis, c->run, step, err);
    if (generation)
        printf("Run %s is back at step %s, in generation %" PRId64 ".\n", c->run, step, generation);
    if (generation && state.settings->paced)
        printf("Once that checkpoint is live, announce it: HSET %s version %s\n",
               store_shown_keys(c->run).policy, step);
    run_state_free(&state);
}

int command_rewind(int argc, char **argv)
{
    const char *step = NULL;
    const struct usage usage = {
        .command = "rewind",
        .summary =
            "Discards the steps after STEP, for a trainer that restarts from that checkpoint.\n"
            "Their examples are served again first.",
        .example = "rollq rewind bio 40",
        .operands = (const struct operand[]){{.name = "STEP", .text = &step}, {0}},
    };
    return run_command(usage, argc, argv, rewind_run, &step);
}
