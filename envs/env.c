#include <ctype.h>

#include "base/log.h"
#include "envs/env.h"
#include "envs/registry.h"

enum { MAX_NAME_BYTES = 64 };

bool env_describe(size_t index, const char **name, const char **summary)
{
    const struct env_type *type = registry_built_in_at(index);
    if (type) {
        *name = type->name;
        *summary = type->summary;
    }
    return type;
}

bool env_is_valid_name(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || (name[size] && strchr("._-", name[size])))
        size++;
    return size && size <= MAX_NAME_BYTES && !name[size];
}

struct env *env_open_type_take(const struct env_type *type, struct document definition,
                               struct fields *args, const char *folder)
{
    struct env *env = mem_new(1, sizeof *env);
    *env = (struct env){
        .type = type,
        .name = type->name,
        .definition = definition,
        .args = mem_check(args->table ? json_deep_copy(args->table) : json_object()),
        .state = mem_new(1, type->state_size + 1),
        .max_turns = 1,
        .max_examples = {-1, -1},
    };

    struct fields own = *args;
    own.table = env->args;
    if (type->takes_any_args) {
        type->open(env, &own);
        if (!args->err->kind)
            return env;
        env_free(env);
        return NULL;
    }
    env->data = data_source_from_args(&own, folder);
    env->downloads = env->data.kind == DATA_HUB;
    type->open(env, &own);
    env->rubric.parser.strict = fields_bool(&own, "strict", env->rubric.parser.strict);
    if (fields_close(&own))
        return env;
    env_free(env);
    return NULL;
}

bool env_id_is_hosted(const char *id)
{
    return registry_type_of(id) == &HOSTED_TYPE;
}

struct env *env_open(const char *id, struct fields *args, const char *folder)
{
    const struct env_type *type = registry_type_of(id);
    struct document definition = {0};
    if (args->err->kind ||
        (type->read_definition && !type->read_definition(&definition, id, folder, args->err)))
        return NULL;
    return env_open_type_take(type, definition, args, folder);
}

void env_free(struct env *env)
{
    if (!env)
        return;
    if (env->type->close)
        env->type->close(env);
    json_decref(env->tools);
    json_decref(env->args);
    document_free(&env->definition);
    free(env->state);
    data_source_free(&env->data);
    free(env);
}

const char *env_name(const struct env *env)
{
    return env->name;
}

bool env_is_custom(const struct env *env)
{
    return env->type == &CUSTOM_TYPE;
}

bool env_is_hosted(const struct env *env)
{
    return env->type == &HOSTED_TYPE;
}

bool env_has_own_episode(const struct env *env)
{
    return env->type->episode;
}

const char *env_code_version(const struct env *env)
{
    return env->code_version;
}

bool env_scores_groups(const struct env *env)
{
    return env->scores_groups || rubric_scores_groups(&env->rubric);
}

void env_list_code(const struct env *env, json_t *allowances)
{
    if (env->type->list_code)
        env->type->list_code(env, allowances);
}

bool env_warm(struct env *env, env_ready_fn on_ready, void *arg)
{
    return env->type->warm && env->type->warm(env, on_ready, arg);
}

json_t *env_url(const struct env *env)
{
    return env->url_arg ? json_object_get(env->args, env->url_arg) : NULL;
}

const char *env_url_arg(const struct env *env)
{
    return env->url_arg;
}

bool env_downloads(const struct env *env)
{
    return env->downloads;
}

bool env_has_gold(const struct env *env)
{
    return !env_has_own_episode(env) && !env->rubric.ignores_gold;
}

const char *env_correctness_metric(const struct env *env)
{
    return env->rubric.count ? env->rubric.rewards[env->rubric.correctness_at].name : NULL;
}

bool env_guesses_form(const struct env *env)
{
    return env->rubric.parser.extract == EXTRACT_REGEX && !env->rubric.parser.example;
}

bool env_keeps_state(const struct env *env)
{
    return env->keeps_state;
}

bool env_is_costly(const struct env *env)
{
    return env->is_costly;
}

bool env_scores_at_once(const struct env *env)
{
    for (size_t i = 0; i < env->rubric.count; i++)
        if (env->rubric.rewards[i].ask)
            return false;
    return !env_has_own_episode(env);
}

bool env_compares_for_free(const struct env *env)
{
    const struct reward *correctness = &env->rubric.rewards[env->rubric.correctness_at];
    return env_has_gold(env) && (!correctness->ask || env->has_ready_scorers);
}

struct env *env_correctness_view(const struct env *env)
{
    struct env *view = mem_new(1, sizeof *view);
    *view = *env;
    view->rubric.rewards[0] = env->rubric.rewards[env->rubric.correctness_at];
    view->rubric.correctness_at = 0;
    view->rubric.rewards[0].weight = 0;
    view->rubric.count = env->rubric.count > 0;
    for (size_t i = env->rubric.correctness_at + 1; i < env->rubric.count && env_has_gold(env);
         i++) {
        const struct reward *other = &env->rubric.rewards[i];
        if (other->compares_with_gold && other->weight > 0 &&
            (!other->ask || env->has_ready_scorers))
            rubric_add(&view->rubric, *other);
    }
    return view;
}

bool env_requires_thought(const struct env *env)
{
    return env->rubric.parser.think == THINK_REQUIRED;
}

char *env_required_mark(const struct env *env)
{
    const struct parser *parser = &env->rubric.parser;
    if (parser->extract == EXTRACT_XML)
        return mem_printf("<%s>", parser->answer_field);
    return parser->extract == EXTRACT_BOXED && parser->strict ? mem_strdup("\\boxed") : NULL;
}

void env_warn_of_idle_turns(const struct env *env, unsigned max_turns)
{
    if (max_turns > 1 && !env->tools && !env_has_own_episode(env))
        log_warning("%s has no tools, so a rollout ends with its first reply although max_turns is "
                    "%u; for more turns add [[tools]], or write a Python environment",
                    env->name, max_turns);
}

/* Completes `sink` from the environment. */
static bool load(struct env *env, enum env_split split, struct example_sink sink, struct error *err)
{
    int64_t limit = env->max_examples[split];
    if (limit >= 0 && (sink.max_examples < 0 || limit < sink.max_examples))
        sink.max_examples = limit;
    sink.invented = env->data.kind == DATA_SAMPLE;
    if (!env->type->load(env, split, &sink, err) && !sink.has_stopped)
        return false;
    if (sink.has_stopped)
        *err = (struct error){0};
    if (!sink.count)
        return error_invalid(err,
                             "%s has no %s examples; check `data` and any argument that limits "
                             "or filters them",
                             env_name(env), split == ENV_TRAIN ? "training" : "evaluation");
    return true;
}

bool env_load(struct env *env, enum env_split split, env_example_fn on_example, void *arg,
              struct error *err)
{
    struct example_sink sink = {.on_example = on_example, .arg = arg, .max_examples = -1};
    return load(env, split, sink, err);
}

static bool keep_example(void *list, json_t *example, __attribute__((unused)) struct error *err)
{
    json_array_append(list, example);
    return true;
}

json_t *env_load_first(struct env *env, enum env_split split, int64_t count, struct error *err)
{
    json_t *list = mem_check(json_array());
    struct example_sink sink = {
        .on_example = keep_example, .arg = list, .max_examples = count, .is_partial = count >= 0};
    if (load(env, split, sink, err))
        return list;
    json_decref(list);
    return NULL;
}

bool env_check_scorers(struct env *env, struct error *err)
{
    env->has_ready_scorers = !env->type->check_scorers || env->type->check_scorers(env, err);
    return env->has_ready_scorers;
}

bool env_check_services(struct env *env, struct error *err)
{
    return env_check_scorers(env, err) &&
           (!env->type->list_tools || env->type->list_tools(env, err));
}

json_t *env_tools(const struct env *env)
{
    return env->tools;
}

unsigned env_max_turns(const struct env *env)
{
    return env->max_turns;
}

const struct episode_type *env_episode_type(const struct env *env)
{
    return env->type->episode ? env->type->episode : &TOOL_CHAT_EPISODE;
}

enum env_status env_call_tool(struct episode *e, const struct tool_call *call, struct buf *result,
                              struct error *err)
{
    if (e->env->type->call_tool)
        return e->env->type->call_tool(e, call, result, err);
    tool_write_error(result, "There are no tools.");
    return ENV_DONE;
}

enum env_status env_score(struct env *env, const json_t *example,
                          const struct stopped_rollout *group, size_t size, size_t index,
                          struct env_exchange *exchange, struct error *err)
{
    return rubric_score(&env->rubric, example, group, size, index, exchange, err);
}

void env_write_reply(const struct env *env, const char *thought, const char *const *answers,
                     size_t count, struct buf *out)
{
    parser_write_reply(&env->rubric.parser, thought, answers, count, out);
}
