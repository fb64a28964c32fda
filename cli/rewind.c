/* rollq rewind */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "proto/store/state.h"
#include "proto/store/store.h"
#include "proto/store/sweep.h"

static void rewind_run(const struct run_connection *c, void *arg, struct error *err)
{
    const char *step = *(const char **)arg;
    struct run_state state;
    if (!store_read_state(c->redis, c->run, &state, err))
        return;
    store_require(c->redis, state.settings);
    int64_t generation = store_rewind(c->redis, state.settings, step, err);
    if (generation > 0 && state.settings->origin.is_spread &&
        !store_sweep(c->redis, state.settings))
        log_warning("a node is away, so its discarded records stay until a broker serves the run");
    if (generation > 0)
        printf("Run %s is back at step %s, in generation %" PRId64 ".\n", c->run, step, generation);
    if (generation > 0 && state.settings->paced)
        printf("It goes on once the trainer announces that checkpoint, with feed.announce(%s) or "
               "HSET %s version %s\n",
               step, store_shown_keys(c->run).policy, step);
    run_state_free(&state);
}

int command_rewind(int argc, char **argv)
{
    const char *step = NULL;
    const struct usage usage = {
        .command = "rewind",
        .summary =
            "Discards the steps after STEP, for a trainer that restarts from that checkpoint.\n"
            "The run goes on once the trainer announces STEP, and serves their examples first.",
        .example = "rollq rewind capitals 2",
        .operands =
            (const struct operand[]){
                {.name = "STEP", .text = &step, .help = "The last step to keep"}, {0}},
    };
    return run_command(usage, argc, argv, rewind_run, &step);
}
