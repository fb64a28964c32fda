#include "cli/env_init.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/env_tools.h"
#include "cli/flags.h"
#include "cli/starter.h"

static const struct {
    const char *name, *text;
    bool is_named; /* It begins with a `name` key. */
} FILES[] = {
    {"env.toml", env_toml, true},
    {"run.toml", run_toml, true},
    {"train.jsonl", train_jsonl, false},
    {"test.jsonl", test_jsonl, false},
};

/* Only ever into a new folder, so that nothing is overwritten. */
static bool make_folder(const char *name, struct error *err)
{
    if (!env_is_valid_name(name))
        return error_invalid(err, "\"%s\" cannot be a name; use " ENV_NAME_RULE, name);
    if (mkdir(name, 0777) == 0)
        return true;
    if (errno == EEXIST)
        return error_invalid(err, "%s already exists; choose another name, or move it away", name);
    return error_fail(err, "cannot create the folder %s: %s", name, strerror(errno));
}

static bool write_files(const char *name, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(FILES) && ok; i++) {
        struct buf text = {0};
        if (FILES[i].is_named)
            buf_printf(&text, "name = \"%s\"\n", name);
        buf_add_text(&text, FILES[i].text);
        char *path = file_resolve(name, FILES[i].name);
        ok = file_write(path, buf_span(&text), 0644, err);
        if (ok)
            puts(path);
        free(path);
        buf_free(&text);
    }
    return ok;
}

int run_env_init(int argc, char **argv)
{
    const char *name = NULL;
    const struct operand operands[] = {{.name = "NAME", .text = &name}, {0}};
    const struct usage usage = {
        .command = "env init",
        .summary = "Creates the folder NAME with a working environment, its data and a run file.",
        .example = "rollq env init capitals",
        .operands = operands,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    struct error err = {0};
    if (make_folder(name, &err) && write_files(name, &err))
        log_info("edit these files, then try: rollq env check %s/env.toml", name);
    return finish_command(&err);
}
