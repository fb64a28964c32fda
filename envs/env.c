#include "base/text.h"
#include "envs/registry.h"

struct env *env_open(const char *id, struct fields *args, const char *folder)
{
    const struct env_type *type = args->err->kind ? NULL : registry_find(id, args->err);
    if (!type)
        return NULL;
    struct env *env = mem_new(1, sizeof *env);
    *env = (struct env){
        .type = type,
        .args = mem_check(args->table ? json_deep_copy(args->table) : json_object()),
        .state = mem_new(1, type->state_size + 1),
        .max_turns = 1,
        .max_examples = {-1, -1},
    };

    struct fields own = *args;
    own.table = env->args;
    env->data = data_source_from_args(&own, folder);
    type->open(env, &own);
    env->rubric.parser.strict = fields_bool(&own, "strict", env->rubric.parser.strict);
    if (fields_close(&own))
        return env;
    env_free(env);
    return NULL;
}

void env_free(struct env *env)
{
    if (!env)
        return;
    if (env->type->close)
        env->type->close(env);
    json_decref(env->tools);
    json_decref(env->args);
    free(env->state);
    data_source_free(&env->data);
    free(env);
}

const char *env_name(const struct env *env)
{
    return env->type->name;
}

bool env_load(struct env *env, enum env_split split, env_example_fn on_example, void *arg,
              struct error *err)
{
    struct example_sink sink = {
        .on_example = on_example,
        .arg = arg,
        .max_examples = env->max_examples[split],
        .invented = env->data.kind == DATA_SAMPLE,
    };
    if (!env->type->load(env, split, &sink, err))
        return false;
    if (!sink.count)
        return error_invalid(err,
                             "%s has no %s examples; check `data` and any argument that limits "
                             "or filters them",
                             env_name(env), split == ENV_TRAIN ? "training" : "evaluation");
    return true;
}

bool env_check_services(struct env *env, struct error *err)
{
    return !env->type->check_services || env->type->check_services(env, err);
}

/* The frozen form is a line of JSON with the name and the arguments, and then any corpus. */
void env_freeze(const struct env *env, struct buf *out)
{
    json_t *header = json_pack("{ss so}", "name", env_name(env), "args", json_copy(env->args));
    json_object_del(json_object_get(header, "args"), "data");
    char *line = mem_check(json_dumps(header, JSON_COMPACT | JSON_SORT_KEYS));
    buf_printf(out, "%s\n", line);
    free(line);
    json_decref(header);
    if (env->type->freeze)
        env->type->freeze(env, out);
}

static struct env *open_header(struct span line, struct error *err)
{
    json_t *header = json_parse(line, err);
    if (!header)
        return NULL;
    const char *name = json_text_at(header, "name");
    struct fields args = fields_of_json(json_object_get(header, "args"), "args", err);
    struct env *env = env_open(name ? name : "", &args, ".");
    json_decref(header);
    return env;
}

struct env *env_thaw(struct span frozen, struct error *err)
{
    size_t newline = text_find(frozen, "\n", 0);
    size_t corpus_at = newline == TEXT_NOT_FOUND ? frozen.size : newline + 1;
    struct span corpus = span_slice(frozen, corpus_at, frozen.size);
    struct env *env = open_header(span_slice(frozen, 0, corpus_at), err);
    if (env && (!env->type->thaw || env->type->thaw(env, corpus, err)))
        return env;
    env_free(env);
    error_add_context(err, "cannot restore the run's environment");
    return NULL;
}

json_t *env_tools(const struct env *env)
{
    return env->tools;
}

unsigned env_max_turns(const struct env *env)
{
    return env->max_turns;
}

enum env_status env_call_tool(struct env *env, const struct tool_call *call,
                              struct env_exchange *exchange, struct buf *result, struct error *err)
{
    if (env->type->call_tool)
        return env->type->call_tool(env, call, exchange, result, err);
    buf_add_text(result, "{\"error\":\"There are no tools.\"}");
    return ENV_DONE;
}

enum env_status env_score(struct env *env, const json_t *example,
                          const struct transcript *completion, struct env_exchange *exchange,
                          struct score *score, struct error *err)
{
    return rubric_score(&env->rubric, example, completion, exchange, score, err);
}

void env_write_reply(const struct env *env, const char *thought, const char *const *answers,
                     size_t count, struct buf *out)
{
    parser_write_reply(&env->rubric.parser, thought, answers, count, out);
}
