/* rollq keygen */
#include <stdio.h>
#include <string.h>

#include "base/net/curve.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"

static bool generate(const char *folder, const char *name, struct error *err)
{
    if (!curve_generate(folder, name, err))
        return false;
    printf("%s/%s.key\n%s/%s.pub\n", folder, name, folder, name);
    return true;
}

int command_keygen(int argc, char **argv)
{
    const char *folder = "keys", *worker = NULL;
    const struct operand operands[] = {
        {"FOLDER", &folder, .optional = true, .help = "Where to write them (default: keys)"}, {0}};
    const struct flag flags[] = {
        {0, "worker", "NAME",
         "Only add the pair worker-NAME (default: make the pairs broker and worker)",
         .text = &worker},
        {0},
    };
    const struct usage usage = {
        .command = "keygen",
        .summary = "Makes the keys for --keys, which encrypts the link between a broker and its\n"
                   "workers. A broker needs broker.key and every worker*.pub. A worker needs one\n"
                   "worker*.key and broker.pub.",
        .example = "rollq keygen keys",
        .operands = operands,
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    struct error err = {0};
    if (worker && strchr(worker, '/')) {
        error_set(&err, ERROR_INVALID, "--worker takes a name, not a path");
    } else if (worker) {
        char *name = mem_printf("worker-%s", worker);
        generate(folder, name, &err);
        free(name);
    } else if (generate(folder, "broker", &err)) {
        generate(folder, "worker", &err);
    }
    return command_finish(&err);
}
