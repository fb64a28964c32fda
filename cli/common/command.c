#include "cli/common/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "cli/common/offers.h"

static void print_menu(const struct menu *menu, FILE *out)
{
    fprintf(out, "%sUsage: rollq %sCOMMAND [options]\n\nCommands:\n", menu->heading, menu->prefix);
    for (size_t i = 0; i < menu->count; i++)
        fprintf(out, "  %-11s %s\n", menu->commands[i].name, menu->commands[i].summary);
    fprintf(out, "\n%s\n", menu->footer);
}

static int refuse_name(const struct menu *menu, const char *name)
{
    const char **names = mem_new(menu->count, sizeof *names), *prefix = menu->prefix;
    for (size_t i = 0; i < menu->count; i++)
        names[i] = menu->commands[i].name;
    const char *nearest = text_nearest(name, names, menu->count);
    if (nearest)
        log_error("unknown command \"%s%s\"; did you mean `rollq %s%s`?", prefix, name, prefix,
                  nearest);
    else
        log_error("unknown command \"%s%s\"; `rollq %s--help` lists them", prefix, name, prefix);
    free(names);
    return ERROR_INVALID;
}

static int offer_commands(const struct menu *menu)
{
    for (size_t i = 0; i < menu->count; i++)
        offer_word("", menu->commands[i].name, menu->commands[i].summary);
    offer_word("--", "help", "List the commands");
    return 0;
}

int command_dispatch(const struct menu *menu, int argc, char **argv)
{
    if (argc < 2) {
        print_menu(menu, stderr);
        return ERROR_INVALID;
    }
    if (offers_are_wanted() && argc == 2)
        return offer_commands(menu);
    const char *name = argv[1];
    for (size_t i = 0; i < menu->count; i++)
        if (strcmp(name, menu->commands[i].name) == 0)
            return menu->commands[i].run(argc - 1, argv + 1);
    if (offers_are_wanted())
        return 0;
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_menu(menu, stdout);
        return 0;
    }
    return refuse_name(menu, name);
}

int command_finish(struct error *err)
{
    log_progress_end();
    /* A reader that has seen enough, such as `head`, is no failure. */
    bool lost = (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE;
    if (lost && !err->kind)
        error_set(err, ERROR_FAILED, "cannot write the results: %s", strerror(errno));
    return err->kind ? log_failure(err) : 0;
}

bool command_require_files(uint64_t needed, struct error *err)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur >= needed || loop_raise_file_limit() >= needed ||
           error_fail(err,
                      "the limit of %" PRIu64 " open files is too low; raise it with `ulimit -n` "
                      "to at least %" PRIu64,
                      (uint64_t)limit.rlim_max, needed);
}
