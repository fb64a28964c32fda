/* The form in which a run stores an environment: a line of JSON with the name, the arguments and
 * any definition, and then any corpus. A definition comes with its `kind`, unless it is a TOML
 * file's. env.h declares these functions. */
#include "base/text.h"
#include "envs/env.h"
#include "envs/registry.h"

static json_t *new_header(const struct env *env)
{
    json_t *header = json_pack("{ss so}", "name", env_name(env), "args", json_copy(env->args));
    if (env->definition.root && env->type->name)
        json_object_set_new(header, "kind", json_string(env->type->name));
    if (!env->type->takes_any_args)
        json_object_del(json_object_get(header, "args"), "data");
    if (env->definition.root)
        json_object_set_new(header, "definition", env->type->portable_definition(env));
    return header;
}

static void write_header_take(json_t *header, struct buf *out)
{
    char *line = mem_check(json_dumps(header, JSON_COMPACT | JSON_SORT_KEYS));
    buf_printf(out, "%s\n", line);
    free(line);
    json_decref(header);
}

void env_freeze(const struct env *env, struct buf *out)
{
    write_header_take(new_header(env), out);
    if (env->type->freeze)
        env->type->freeze(env, out);
}

static size_t line_size(struct span frozen)
{
    size_t newline = text_find(frozen, "\n", 0);
    return newline == TEXT_NOT_FOUND ? frozen.size : newline + 1;
}

struct parts {
    struct span header, tools, corpus;
};

static struct parts split(const struct env *env, struct span frozen)
{
    size_t tools_at = line_size(frozen), corpus_at = tools_at;
    if (env->type->list_tools)
        corpus_at += line_size(span_slice(frozen, tools_at, frozen.size));
    return (struct parts){span_slice(frozen, 0, tools_at), span_slice(frozen, tools_at, corpus_at),
                          span_slice(frozen, corpus_at, frozen.size)};
}

void env_recall(struct env *env, struct span earlier)
{
    json_t *header = json_parse(span_slice(earlier, 0, line_size(earlier)), &(struct error){0});
    if (env->type->recall)
        env->type->recall(env, json_object_get(header, "args"));
    json_decref(header);
}

void env_refreeze(const struct env *env, struct span earlier, bool has_tools, bool has_corpus,
                  struct buf *out)
{
    struct buf partial = {0};
    env_freeze(env, &partial);
    struct parts own = split(env, buf_span(&partial)), old = split(env, earlier);
    buf_add_span(out, own.header);
    buf_add_span(out, has_tools ? own.tools : old.tools);
    buf_add_span(out, has_corpus ? own.corpus : old.corpus);
    buf_free(&partial);
}

void env_fingerprint(const struct env *env, struct span frozen, char hex[SHA256_HEX_SIZE])
{
    json_t *header = new_header(env);
    if (env->url_arg)
        json_object_del(json_object_get(header, "args"), env->url_arg);
    if (env->type->forget_reach)
        env->type->forget_reach(json_object_get(header, "definition"));
    struct buf line = {0};
    write_header_take(header, &line);
    struct sha256 *hash = sha256_new();
    sha256_add(hash, buf_span(&line));
    sha256_add(hash, span_slice(frozen, line_size(frozen), frozen.size));
    sha256_finish(hash, hex);
    buf_free(&line);
}

static const struct env_type *stored_type(const json_t *header, bool is_defined, struct error *err)
{
    if (is_defined && !json_object_get(header, "kind"))
        return &CUSTOM_TYPE;
    const char *name = json_span(json_object_get(header, is_defined ? "kind" : "name")).data;
    const struct env_type *type = registry_type_named(name);
    if (type && is_defined == (type->extension != NULL))
        return type;
    error_set(err, ERROR_INVALID, "this release has no environment \"%s\"", name);
    return NULL;
}

static struct env *open_header(struct span line, struct error *err)
{
    json_t *header = json_parse(line, err);
    if (!header)
        return NULL;
    struct fields args = fields_of_json(json_object_get(header, "args"), "args", err);
    json_t *root = json_object_get(header, "definition");
    const struct env_type *type = stored_type(header, root, err);
    struct env *env =
        type ? env_open_type_take(type, (struct document){.root = json_incref(root)}, &args, ".")
             : NULL;
    json_decref(header);
    return env;
}

struct env *env_thaw(struct span frozen, const char *const *allowed, struct error *err)
{
    size_t corpus_at = line_size(frozen);
    struct span corpus = span_slice(frozen, corpus_at, frozen.size);
    struct env *env = open_header(span_slice(frozen, 0, corpus_at), err);
    if (env)
        env->allowed = allowed;
    if (env && (!env->type->thaw || env->type->thaw(env, corpus, err)))
        return env;
    env_free(env);
    error_add_context(err, "cannot restore the run's environment");
    return NULL;
}
