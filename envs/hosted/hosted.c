/* Environments in Python. Their definition is the code, as in code.h.
 *
 * The code is checked twice. The definition has a file's digest, by which a worker finds the file
 * before it runs anything. The host's fingerprint also covers a package, or the modules beside the
 * file, and is all that `freeze` adds. */
#include "base/log.h"
#include "envs/env.h"
#include "envs/hosted/code.h"
#include "envs/hosted/episode.h"
#include "envs/registry.h"

enum { MAX_TURNS = 1000, MAX_EXAMPLES = 100 * 1000 * 1000 };

struct hosted {
    struct hosted_episodes episodes; /* First, as episode.c takes the state for this. */
    char *name;
    json_t *fingerprint;
};

/* It makes no host, since a worker must first find the code among what it allows. */
static void open_env(struct env *env, struct fields *args)
{
    struct hosted *h = env->state;
    env->name = h->name = code_name(env->definition.root);
    env->max_turns = MAX_TURNS;
    env->downloads = env->is_costly = env->keeps_state = true; /* For all that rollq knows. */
    /* A run may resume while the server is away, so no host can be asked for this. */
    env->url_arg = strcmp(h->name, "openenv") == 0 ? "url" : NULL;
    h->episodes.metric_names = mem_check(json_object());
    if (!env_is_valid_name(h->name))
        error_set(args->err, ERROR_INVALID,
                  "the name of a Python environment must be " ENV_NAME_RULE);
}

static void close_env(struct env *env)
{
    struct hosted *h = env->state;
    host_free(h->episodes.host);
    json_decref(h->episodes.metric_names);
    json_decref(h->fingerprint);
    free(h->name);
}

static void make_host(struct env *env, json_t *code)
{
    struct hosted *h = env->state;
    h->episodes.host =
        host_new_take(env->name, 0,
                      json_pack("{ss sO sO sO*}", "kind", "environment", "code", code, "args",
                                env->args, "fingerprint", h->fingerprint));
}

static bool connect_host(struct env *env, struct error *err)
{
    struct hosted *h = env->state;
    if (h->fingerprint)
        return true;
    if (!h->episodes.host)
        make_host(env, env->definition.root);
    json_t *description = host_load(h->episodes.host, err), *notice;
    if (!description)
        return !json_object_get(env->definition.root, "advice") && registry_suggest(env->name, err);
    h->fingerprint = json_of_span(json_span(json_object_get(description, "fingerprint")));
    env->code_version = json_string_value(h->fingerprint);
    json_t *tools = json_object_get(description, "tools");
    env->tools = json_array_size(tools) ? json_incref(tools) : NULL;
    env->scores_groups = json_is_true(json_object_get(description, "scores_groups"));
    size_t index;
    json_array_foreach (json_object_get(description, "notices"), index, notice)
        log_warning("%s: %s", env->name, json_span(notice).data);
    return true;
}

static bool emit(json_t *example, struct example_sink *sink, struct error *err)
{
    if (!json_is_array(json_object_get(example, "prompt")) || !json_text_at(example, "answer") ||
        !json_is_object(json_object_get(example, "info")))
        return error_invalid(
            err, "example %lld needs a list as `prompt`, text as `answer` and an object as `info`",
            (long long)sink->count);
    if (sink->count == MAX_EXAMPLES)
        return error_invalid(err, "there are over %d examples; limit them in `args`", MAX_EXAMPLES);
    return example_emit(sink, example, err);
}

static bool load(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err)
{
    const struct hosted *h = env->state;
    bool ok = connect_host(env, err);
    for (size_t size = 1, pages = 0; ok && size; pages++) {
        json_t *params = json_pack(
            "{ss sb so*}", "split", split == ENV_TRAIN ? "train" : "eval", "first", !pages, "limit",
            sink->is_partial ? json_integer(sink->max_examples - sink->count) : NULL);
        json_t *page = host_call_take(h->episodes.host, "examples", params, err), *example;
        size_t index;
        ok = page;
        size = json_array_size(page);
        json_array_foreach (page, index, example)
            ok = ok && emit(example, sink, err);
        json_decref(page);
    }
    return ok;
}

static bool read_definition(struct document *out, const char *id, const char *folder,
                            struct error *err)
{
    out->root = code_open(id, folder, err);
    return out->root;
}

static json_t *portable_definition(const struct env *env)
{
    return code_portable(env->definition.root);
}

static void freeze(const struct env *env, struct buf *out)
{
    const struct hosted *h = env->state;
    buf_printf(out, "%s\n", json_span(h->fingerprint).data);
}

static bool thaw(struct env *env, struct span frozen, struct error *err)
{
    struct hosted *h = env->state;
    json_t *code = code_find(env->definition.root, env->allowed, err);
    h->fingerprint = json_sprintf("%.*s", frozen.size ? (int)frozen.size - 1 : 0, frozen.data);
    if (code)
        make_host(env, code);
    json_decref(code);
    return code;
}

static bool warm(struct env *env, env_ready_fn on_ready, void *arg)
{
    host_warm(((const struct hosted *)env->state)->episodes.host, on_ready, arg);
    return true;
}

static void list_code(const struct env *env, json_t *allowances)
{
    json_array_append_new(allowances, json_string(code_allowance(env->definition.root)));
}

const struct env_type HOSTED_TYPE = {
    .name = "python",
    .extension = ".py",
    .state_size = sizeof(struct hosted),
    .takes_any_args = true,
    .open = open_env,
    .load = load,
    .close = close_env,
    .check_scorers = connect_host,
    .list_tools = connect_host, /* So env_refreeze keeps the fingerprint if the check fails. */
    .freeze = freeze,
    .thaw = thaw,
    .warm = warm,
    .list_code = list_code,
    .read_definition = read_definition,
    .portable_definition = portable_definition,
    .episode = &HOSTED_EPISODE,
};
