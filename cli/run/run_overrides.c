#include "cli/run/run_overrides.h"

static const json_t *id_of(const json_t *env)
{
    const json_t *id = json_object_get(env, "id");
    return id ? id : json_object_get(json_object_get(env, "taskset"), "id");
}

/* The file's paths are relative to it, but one on the command line to where that was typed. */
static void anchor_data(json_t *args)
{
    const char *data = json_text_at(args, "data");
    char *path = data && strcmp(data, "sample") != 0 ? realpath(data, NULL) : NULL;
    if (path)
        json_object_set_new(args, "data", json_string(path));
    free(path);
}

static void lay_over(json_t *envs, const json_t *id, json_t *args)
{
    size_t index;
    json_t *env;
    json_array_foreach (envs, index, env) {
        if (!json_equal(id_of(env), id))
            continue;
        if (!json_object_get(env, "args"))
            json_object_set_new(env, "args", json_object());
        json_object_update(json_object_get(env, "args"), args);
    }
}

static bool apply_env_args(json_t *root, json_t *args, struct error *err)
{
    json_t *envs = json_object_get(root, "env");
    const json_t *id = id_of(json_array_get(envs, 0));
    for (size_t i = 1; i < json_array_size(envs); i++)
        if (!json_same(id_of(json_array_get(envs, i)), id))
            return error_invalid(err, "-a cannot tell which of the file's environments it is for; "
                                      "set `args` in the file");
    anchor_data(args);
    lay_over(envs, id, args);
    lay_over(json_object_get(json_object_get(root, "eval"), "env"), id, args);
    return true;
}

bool run_overrides_apply(const struct run_overrides *o, struct document *file, struct error *err)
{
    if (o->max_steps)
        json_object_set_new(file->root, "max_steps", json_integer(o->max_steps));
    if (!o->env_args)
        return true;
    json_t *args = json_parse(span_of(o->env_args), &(struct error){0});
    bool ok = json_is_object(args)
                  ? apply_env_args(file->root, args, err)
                  : error_invalid(err, "-a takes a JSON object, such as '{\"data\": \"sample\"}'");
    json_decref(args);
    return ok;
}
