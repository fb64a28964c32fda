/* rollq completion: the scripts that connect a shell to cli/common/offers.h. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/common/flags.h"
#include "cli/completion_scripts.h"

static const struct {
    const char *shell, *text;
} SCRIPTS[] = {{"bash", rollq_bash}, {"zsh", rollq_zsh}, {"fish", rollq_fish}};

int command_completion(int argc, char **argv)
{
    const char *shell = "";
    const struct operand operands[] = {{"bash|zsh|fish", &shell, .help = "Your shell"}, {0}};
    const struct usage usage = {
        .command = "completion",
        .summary = "Prints a script that makes Tab complete commands, options, environments and\n"
                   "files. To keep it, add your shell's line below to its start-up file.",
        .example = "source <(rollq completion bash)  # ~/.bashrc\n"
                   "source <(rollq completion zsh)   # ~/.zshrc\n"
                   "rollq completion fish | source   # ~/.config/fish/config.fish",
        .operands = operands,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    struct error err = {0};
    size_t at = 0;
    while (at < COUNT_OF(SCRIPTS) && strcmp(shell, SCRIPTS[at].shell) != 0)
        at++;
    if (at < COUNT_OF(SCRIPTS))
        fputs(SCRIPTS[at].text, stdout);
    else
        error_set(&err, ERROR_INVALID, "there is no completion for \"%s\"; give bash, zsh or fish",
                  shell);
    return command_finish(&err);
}
