#include "envs/env_type.h"

#include <dirent.h>
#include <fnmatch.h>

#include "base/file.h"
#include "base/log.h"

int64_t env_read_limit(struct fields *args, const char *key)
{
    return fields_int(args, key, -1, -1, INT32_MAX);
}

void env_read_split_limits(struct env *env, struct fields *args)
{
    env->max_examples[ENV_TRAIN] = env_read_limit(args, "num_train_examples");
    env->max_examples[ENV_EVAL] = env_read_limit(args, "num_eval_examples");
}

/* The caller frees the result. */
static char *only_match(const char *folder, const char *pattern, const char *unwanted)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return NULL;
    char *path = NULL;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0 && count++ == 0 &&
            !strcasestr(entry->d_name, unwanted))
            path = file_resolve(folder, entry->d_name);
    closedir(entries);
    if (count == 1)
        return path;
    free(path);
    return NULL;
}

bool env_read_split(const struct env *env, enum env_split split, const struct data_table *table,
                    const char *pattern, row_fn on_row, void *arg, struct error *err)
{
    if (env->data.kind != DATA_PATH || data_source_is_file(&env->data))
        return data_read(&env->data, table, on_row, arg, err);
    char *path = data_find_exact(env->data.path, table->paths);
    if (!path) {
        path = only_match(env->data.path, pattern, split == ENV_TRAIN ? "test" : "train");
        if (!path)
            return data_read(&env->data, table, on_row, arg, err);
        log_info("reading the %s split from %s", split == ENV_TRAIN ? "train" : "eval", path);
    }
    bool ok = data_read_shards(path, table->rows, on_row, arg, err);
    free(path);
    return ok;
}

json_t *prompt_new(const char *system)
{
    json_t *prompt = mem_check(json_array());
    if (*system)
        prompt_add(prompt, "system", span_of(system));
    return prompt;
}

void prompt_add(json_t *prompt, const char *role, struct span content)
{
    json_array_append_new(prompt,
                          json_pack("{ss so}", "role", role, "content", json_of_span(content)));
}

json_t *prompt_of(const char *system, struct span question)
{
    json_t *prompt = prompt_new(system);
    prompt_add(prompt, "user", question);
    return prompt;
}

void tool_write_error(struct buf *result, const char *problem)
{
    buf_add_text(result, "{\"error\":");
    json_write_string(result, span_of(problem));
    buf_add_text(result, "}");
}

bool example_emit_take(struct example_sink *sink, json_t *prompt, struct span answer, json_t *info,
                       struct error *err)
{
    if (sink->invented)
        json_object_set_new(info, "invented", json_true());
    json_t *example = mem_check(
        json_pack("{so so so}", "prompt", prompt, "answer", json_of_span(answer), "info", info));
    bool ok = example_emit(sink, example, err);
    json_decref(example);
    return ok;
}

bool example_emit(struct example_sink *sink, json_t *example, struct error *err)
{
    bool ok = true;
    if (sink->count != sink->max_examples) {
        sink->count++;
        ok = sink->on_example(sink->arg, example, err);
    }
    sink->has_stopped = ok && sink->is_partial && sink->count == sink->max_examples;
    return sink->has_stopped ? error_fail(err, "no more examples are needed") : ok;
}
