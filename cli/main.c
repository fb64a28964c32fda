/* Picks the command. */
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "cli/commands.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} COMMANDS[] = {
    {"run", command_run, "Run Redis, a broker and workers on this machine"},
    {"broker", command_broker, "Create or resume a run, and serve it to workers"},
    {"worker", command_worker, "Run rollouts for a broker"},
    {"eval", command_eval, "Evaluate a model on an environment"},
    {"score", command_score, "Score saved transcripts again"},
    {"env", command_env, "List, show and check environments"},
    {"status", command_status, "Show where a run stands"},
    {"audit", command_audit, "Check a run against the guarantee"},
    {"export", command_export, "Print a run's groups as JSON Lines"},
    {"rewind", command_rewind, "Roll a run back to a checkpoint"},
    {"doctor", command_doctor, "Check that an inference server can serve a run"},
    {"sim", command_sim, "Simulate an OpenAI-compatible server"},
    {"keygen", command_keygen, "Make keys for a broker and its workers"},
};

static void print_commands(FILE *out)
{
    fputs("rollq produces scored rollouts for reinforcement learning on language models.\n\n"
          "Usage: rollq COMMAND [options]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(out, "  %-8s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\n`rollq COMMAND --help` gives a command's options and an example.\n", out);
}

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_commands(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("rollq " ROLLQ_VERSION);
        return 0;
    }
    const char *names[COUNT_OF(COMMANDS)];
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(name, COMMANDS[i].name) == 0)
            return COMMANDS[i].run(argc, argv);
        names[i] = COMMANDS[i].name;
    }
    const char *nearest = text_nearest(name, names, COUNT_OF(names));
    if (nearest)
        log_error("unknown command \"%s\"; did you mean `rollq %s`?", name, nearest);
    else
        log_error("unknown command \"%s\"; `rollq --help` lists them", name);
    return ERROR_INVALID;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return ERROR_INVALID;
    }
    /* A peer that hangs up is an error to handle, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    int status = dispatch(argc - 1, argv + 1);
    loop_finish();
    return status;
}
