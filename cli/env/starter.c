#include "cli/env/starter.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/starter_files.h"
#include "envs/env.h"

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

static bool write_file(const char *folder, const char *name, const char *text, struct error *err)
{
    char *path = file_resolve(folder, name);
    bool ok = file_write(path, span_of(text), 0644, err);
    if (ok)
        puts(path);
    free(path);
    return ok;
}

static bool write_run_file(const char *name, const char *id, struct error *err)
{
    char *text =
        mem_printf("name = \"%s\"\n%sid = \"%s\" # relative to this file\n", name, run_toml, id);
    bool ok = write_file(name, "run.toml", text, err);
    free(text);
    return ok;
}

static bool write_toml(const char *name, struct error *err)
{
    char *text = mem_printf("name = \"%s\"\n%s", name, env_toml);
    bool ok = write_file(name, "env.toml", text, err) && write_run_file(name, "env.toml", err) &&
              write_file(name, "train.jsonl", train_jsonl, err) &&
              write_file(name, "test.jsonl", test_jsonl, err);
    if (ok)
        log_info("edit these files, then try: rollq env check %s/env.toml", name);
    free(text);
    return ok;
}

/* A Python environment has its file's name. */
static bool write_python(const char *name, struct error *err)
{
    char *file = mem_printf("%s.py", name);
    bool ok = write_file(name, file, game_py, err) && write_run_file(name, file, err);
    if (ok) {
        log_info(
            "it needs the `rollq` package in python3, or in $ROLLQ_PYTHON; edit it, then try:");
        log_info("  rollq env check %s/%s", name, file);
        log_info("  rollq eval %s/%s -b URL -m MODEL", name, file);
        log_info("  rollq run %s/run.toml -b URL -m MODEL --no-trainer", name);
    }
    free(file);
    return ok;
}

bool starter_write(const char *name, bool is_python, struct error *err)
{
    return make_folder(name, err) && (is_python ? write_python : write_toml)(name, err);
}
