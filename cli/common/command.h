/* Choosing a command by its name, and ending one. */
#pragma once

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
