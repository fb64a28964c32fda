/* rollq rewind */
#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "cli/inspect/run_state.h"

static void rewind_run(const struct run_connection *c, void *arg, struct error *err)
{
    static const char BAD_STEP[] = "BADSTEP ";
    const char *step = *(const char **)arg;
    struct run_state state;
    if (!run_state_read(&state, c->redis, c->run, err))
        return;
    struct resp_command command = store_script(c->redis, STORE_REWIND, c->run);
    resp_add_text(&command, step);
    redisReply *generation = redis_call(c->redis, command, err);
    if (generation) {
        printf("Run %s is back at step %s, in generation %" PRId64 ".\n", c->run, step,
               resp_int(generation, 0));
        if (state.settings->paced)
            printf("Once that checkpoint is live, announce it: HSET %s version %s\n",
                   store_key(c->run, "policy").text, step);
    } else if (strstr(err->text, BAD_STEP)) {
        error_set(err, ERROR_INVALID, "%s", strstr(err->text, BAD_STEP) + strlen(BAD_STEP));
    }
    freeReplyObject(generation);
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
