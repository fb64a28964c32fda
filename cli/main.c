/* The program's entry. Each command is cli/NAME.c, with its parts in cli/NAME/. The other folders
 * serve several commands: common/ has flags and exit statuses, target/ finds a model server, and
 * inspect/ reads a run from Redis. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/offers.h"

static const struct command COMMANDS[] = {
    {"run", command_run, "Run Redis, a broker and workers on this machine"},
    {"broker", command_broker, "Create or resume a run, and serve it to workers"},
    {"worker", command_worker, "Run rollouts for a broker"},
    {"eval", command_eval, "Evaluate a model on an environment"},
    {"compare", command_compare, "Compare two saved evaluations"},
    {"score", command_score, "Score saved transcripts again"},
    {"env", command_env, "List, show and check environments, or start one of your own"},
    {"status", command_status, "Show where a run stands"},
    {"audit", command_audit, "Check that no task of a run was lost or published twice"},
    {"export", command_export, "Print a run's groups as JSON Lines"},
    {"track", command_track, "Log a run to Weights & Biases or TensorBoard"},
    {"rewind", command_rewind, "Roll a run back to a checkpoint"},
    {"doctor", command_doctor, "Check that an inference server can serve a run"},
    {"sim", command_sim, "Simulate an OpenAI-compatible server"},
    {"keygen", command_keygen, "Make keys for a broker and its workers"},
    {"completion", command_completion, "Print a shell's script for completion with Tab"},
};

static const struct menu MENU = {
    .prefix = "",
    .heading = "rollq produces scored rollouts for reinforcement learning on language models.\n\n",
    .footer = "`rollq COMMAND --help` gives a command's options and an example, and\n"
              "`rollq --version` the version. The exit status is 0 when done, 1 on a failure,\n"
              "and 2 for wrong usage, settings or data.\n\n"
              "To begin: rollq env init capitals",
    .commands = COMMANDS,
    .count = COUNT_OF(COMMANDS),
};

static uint64_t files_needed_by(const char *command)
{
    if (strcmp(command, "broker") == 0)
        return BROKER_MIN_FILES;
    return strcmp(command, "worker") == 0 ? WORKER_MIN_FILES : COMMAND_MIN_FILES;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        puts("rollq " ROLLQ_VERSION);
        return 0;
    }
    if (argc > 2 && strcmp(argv[1], OFFERS_COMMAND) == 0) {
        offers_begin(argv[argc - 1]);
        return command_dispatch(&MENU, argc - 1, argv + 1);
    }
    struct error err = {0};
    if (!command_require_files(files_needed_by(argc > 1 ? argv[1] : ""), &err))
        return log_failure(&err);
    /* A peer that hangs up is an error to handle, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    /* Every host must then order a Python set alike. Later, other threads may be reading. */
    setenv("PYTHONHASHSEED", "0", false);
    int status = command_dispatch(&MENU, argc, argv);
    loop_finish();
    return status;
}
