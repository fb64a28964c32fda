/* Usage: call_tools ENV ARGS_JSON
 *
 * Runs an environment's tools as a worker would, from its frozen form. Each line of input is a
 * tool's name, a space and its arguments; each line of output is the reply. */
#include <stdio.h>

#include "base/log.h"
#include "envs/env.h"

static bool ignore_example(void *arg, json_t *example, struct error *err)
{
    (void)arg, (void)example, (void)err;
    return true;
}

static struct env *load_and_thaw(const char *id, json_t *table, struct error *err)
{
    struct fields args = fields_of_json(table, "args", err);
    struct env *loaded = env_open(id, &args, ".");
    struct env *thawed = NULL;
    if (loaded && env_load(loaded, ENV_TRAIN, ignore_example, NULL, err)) {
        struct buf frozen = {0};
        env_freeze(loaded, &frozen);
        thawed = env_thaw(buf_span(&frozen), NULL, err);
        buf_free(&frozen);
    }
    env_free(loaded);
    return thawed;
}

static void answer(struct env *env, const char *line, struct error *err)
{
    size_t name_size = strcspn(line, " ");
    struct tool_call call = {0};
    buf_add(&call.name, line, name_size);
    buf_add_text(&call.arguments, line + name_size);
    struct buf reply = {0};
    env_call_tool(&(struct episode){.env = env}, &call, &reply, err);
    puts(buf_text(&reply));
    buf_free(&reply);
    buf_free(&call.name);
    buf_free(&call.arguments);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return ERROR_INVALID;
    struct error err = {0};
    json_t *table = json_parse(span_of(argv[2]), &err);
    struct env *env = load_and_thaw(argv[1], table, &err);
    char *line = NULL;
    for (size_t capacity = 0; !err.kind && getline(&line, &capacity, stdin) > 0;)
        answer(env, line, &err);
    free(line);
    env_free(env);
    json_decref(table);
    return err.kind ? log_failure(&err) : 0;
}
