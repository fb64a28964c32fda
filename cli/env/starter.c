#include "cli/env/starter.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/starter_files.h"
#include "envs/env.h"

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

bool starter_write(const char *name, struct error *err)
{
    return make_folder(name, err) && write_files(name, err);
}
