/* Choosing a command by its name, and ending one. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv); /* argv[0] is the name; returns the exit status. */
    const char *summary;
};

struct menu {
    const char *prefix; /* What stands between "rollq " and a name: "" or, say, "env ". */
    const char *heading, *footer;
    const struct command *commands;
    size_t count;
};

/* Runs the command that argv[1] names, or prints the menu. Returns the exit status. */
int command_dispatch(const struct menu *menu, int argc, char **argv);

/* Logs `err` if it is set, or a failure to write the results, and returns the exit status. */
int command_finish(struct error *err);

enum { COMMAND_MIN_FILES = 16, WORKER_MIN_FILES = 32, BROKER_MIN_FILES = 38 };

/* Fails if the limit on open files cannot reach `needed`. libuv and ZeroMQ would abort instead. */
bool command_require_files(uint64_t needed, struct error *err);
