/* rollq rewind */
#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/inspect/run_state.h"
#include "cli/inspect/visit.h"

static bool rewind_run(struct visit *v, void *arg, struct error *err)
{
    static const char BAD_STEP[] = "BADSTEP ";
    const char *step = arg;
    struct run_state state;
    if (!run_state_read(&state, v->redis, v->run, err))
        return false;
    struct resp_command command = store_script(v->redis, STORE_REWIND, v->run);
    resp_add_text(&command, step);
    redisReply *generation = redis_call(v->redis, command, err);
    if (generation) {
        printf("Run %s is back at step %s, in generation %" PRId64 ".\n", v->run, step,
               resp_int(generation, 0));
        if (state.settings->paced)
            printf("Once that checkpoint is live, announce it: HSET %s version %s\n",
                   store_key(v->run, "policy").text, step);
    } else if (strstr(err->text, BAD_STEP)) {
        error_set(err, ERROR_INVALID, "%s", strstr(err->text, BAD_STEP) + strlen(BAD_STEP));
    }
    freeReplyObject(generation);
    run_state_free(&state);
    return !err->kind;
}

int command_rewind(int argc, char **argv)
{
    struct visit v;
    visit_init(&v);
    const char *step = NULL;
    const struct usage usage = {
        .command = "rewind",
        .summary =
            "Discards the steps after STEP, for a trainer that restarts from that checkpoint.\n"
            "Their examples are served again first.",
        .example = "rollq rewind bio 40",
        .operands = (const struct operand[]){{.name = "RUN", .text = &v.run},
                                             {.name = "STEP", .text = &step},
                                             {0}},
        .flags = v.flags,
    };
    int status;
    return flags_parse(&usage, argc, argv, &status) ? visit_run(&v, rewind_run, (void *)step)
                                                    : status;
}
