#include "cli/run/run_file.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "cli/run/prime_rl.h"
#include "cli/run/run_sources.h"
#include "proto/sampling.h"

enum {
    MAX_ENDPOINTS = 256,
    MAX_MODEL_BYTES = 512,
    FILTERED_BATCHES_BEFORE_STOP = 10,
    FEWEST_FILTERED_BEFORE_STOP = 200,
};

static void read_identity(struct run_file *file, struct fields *top,
                          const struct run_overrides *overrides)
{
    const char *slash = strrchr(file->document.path, '/');
    const char *base = slash ? slash + 1 : file->document.path, *dot = strrchr(base, '.');
    char *stem = span_dup((struct span){base, dot ? (size_t)(dot - base) : strlen(base)});
    const char *name = fields_string(top, "name", stem);
    name = overrides->name ? overrides->name : name;
    struct error why;
    char *key = fields_name(top, "name");
    if (settings_check_name(name, &why))
        json_object_set_new(file->settings, "name", json_string(name));
    else if (!top->err->kind)
        error_set(top->err, ERROR_INVALID, "%s, in `%s` or --name", why.text, key);
    free(key);
    free(stem);

    const char *model = fields_string(top, "model", NULL);
    model = overrides->model ? overrides->model : model;
    if (!model)
        fields_require(top, "model");
    else if (!*model || strlen(model) > MAX_MODEL_BYTES || !text_is_utf8(span_of(model)))
        fields_refuse(top, "model", "must be a name of 1 to %d bytes", MAX_MODEL_BYTES);
    else
        json_object_set_new(file->settings, "model", json_string(model));
}

/* Returns the group size. */
static int64_t read_batches(struct run_file *file, struct fields *top)
{
    json_t *settings = file->settings, *tuning = file->tuning;
    if (json_integer_at(settings, "start_step") >= json_integer_at(tuning, "max_steps"))
        fields_refuse(top, "start_step", "must be below max_steps, which counts from step 1");

    int64_t batch = json_integer_value(settings_get(top, "", "batch_size"));
    int64_t group = json_integer_value(settings_get(top, "", "rollouts_per_example"));
    if (batch % group)
        fields_refuse(top, "batch_size",
                      "counts rollouts, and %" PRId64 " is no multiple of %s (%" PRId64
                      "); change one of them",
                      batch, file->group_key, group);
    json_object_set_new(settings, "groups_per_step", json_integer(batch / group));
    int64_t filtered = FILTERED_BATCHES_BEFORE_STOP * (batch / group);
    if (filtered < FEWEST_FILTERED_BEFORE_STOP)
        filtered = FEWEST_FILTERED_BEFORE_STOP;
    if (!json_integer_at(tuning, "max_filtered_in_a_row"))
        json_object_set_new(tuning, "max_filtered_in_a_row", json_integer(filtered));

    int64_t bound = json_integer_at(settings, "max_off_policy_steps");
    if (!bound && !fields_any(top, "max_async_level"))
        json_object_set_new(tuning, "max_async_level", json_integer(0));
    if (json_integer_at(tuning, "max_async_level") > bound)
        fields_refuse(top, "max_async_level",
                      "is above max_off_policy_steps (%" PRId64 "), so work would be admitted only "
                      "to expire; lower it, or raise that",
                      bound);

    int64_t inflight = json_integer_at(tuning, "max_inflight_rollouts");
    if (inflight && json_is_number(fields_any(top, "oversampling_factor")))
        fields_refuse(top, "max_inflight_rollouts",
                      "cannot be combined with a number for `oversampling_factor`; keep one");
    if (inflight && inflight < group)
        fields_refuse(top, "max_inflight_rollouts", "must cover one group of %" PRId64, group);
    return group;
}

static json_t *read_base_urls(struct fields *f, const struct flag_list *overrides)
{
    json_t *given = fields_any(f, "base_url"), *urls = json_array(), *url;
    for (size_t i = 0; i < overrides->count; i++)
        json_array_append_new(urls, json_string_nocheck(overrides->items[i]));
    if (!overrides->count && json_is_array(given))
        json_array_extend(urls, given);
    else if (!overrides->count && given)
        json_array_append(urls, given);
    if (json_array_size(urls) > MAX_ENDPOINTS)
        fields_refuse(f, "base_url", "may list at most %d servers", MAX_ENDPOINTS);

    size_t index;
    json_array_foreach (urls, index, url) {
        struct error why;
        if (!json_is_string(url))
            fields_refuse(f, "base_url", "must be a URL or a list of URLs");
        else if (url_check(json_string_value(url), &why) || f->err->kind)
            continue;
        else if (overrides->count)
            error_set(f->err, ERROR_INVALID, "-b: %s", why.text);
        else
            fields_refuse(f, "base_url", "cannot be used: %s", why.text);
    }
    return urls;
}

static void read_inference(struct run_file *file, struct fields f,
                           const struct run_overrides *overrides)
{
    json_t *tuning = file->tuning;
    json_object_set_new(tuning, "base_url", read_base_urls(&f, &overrides->base_urls));
    const char *variable = json_text_at(tuning, "api_key_var");
    /* Someone who pastes the key itself here must not see it stored or printed. */
    if (!*variable || variable[strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        fields_refuse(&f, "api_key_var",
                      "must be the upper-case name of an environment variable, not a key");
    const char *ca_file = fields_string(&f, "ca_file", NULL);
    if (ca_file) {
        /* Only the folder is resolved: the file may be a link that differs on each machine. */
        char *folder = file_folder_of(file->document.path), *absolute = realpath(folder, NULL);
        char *path = file_resolve(absolute ? absolute : folder, ca_file);
        json_object_set_new(tuning, "ca_file", json_string(path));
        free(path);
        free(absolute);
        free(folder);
    }
}

static void read_buffer(struct run_file *file, struct fields *top, int64_t group_size)
{
    struct fields buffer = fields_table(top, "buffer");
    json_t *seed = fields_any(&buffer, "seed");
    if (seed && fields_any(top, "seed") && !json_equal(seed, fields_any(top, "seed")))
        fields_refuse(top, "seed", "differs from `buffer.seed`; keep one");
    if (seed)
        json_object_set(file->settings, "seed", seed);
    json_t *easy = fields_any(&buffer, "easy_threshold"),
           *hard = fields_any(&buffer, "hard_threshold");
    if (easy && hard && json_number_value(hard) >= json_number_value(easy))
        fields_refuse(&buffer, "hard_threshold", "must be below `easy_threshold`");
    if (fields_bool(&buffer, "online_difficulty_filtering", false) && group_size == 1)
        fields_refuse(&buffer, "online_difficulty_filtering",
                      "would drop every group of one rollout; raise %s", file->group_key);
}

/* A key that is not ours explains more than any error it may have caused, so it is named first. */
static bool close_top(struct fields *top)
{
    struct error unknown = {0};
    struct fields keys = *top;
    keys.err = &unknown;
    keys.missing = NULL;
    if (!fields_close(&keys))
        *top->err = unknown;
    return fields_close(top);
}

/* Its other keys stay, and so are named as left to the trainer. */
static void take_wandb(struct run_file *file)
{
    static const char *const KEYS[] = {"project", "entity", "name", "offline"};
    json_t *table = json_object_get(file->document.root, "wandb");
    file->wandb = json_copy(table);
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        json_object_del(table, KEYS[i]);
    if (!json_object_size(table))
        json_object_del(file->document.root, "wandb");
}

static bool suggest_file(const char *path, struct error *err)
{
    const char *inside = text_ends_with(span_of(path), "/") ? "run.toml" : "/run.toml";
    char *near = mem_printf("%s%s", path, file_is_folder(path) ? inside : ".toml");
    if (access(near, F_OK) == 0 && (file_is_folder(path) || access(path, F_OK) != 0))
        error_set(err, ERROR_INVALID, "%s is not a run file; did you mean %s?", path, near);
    free(near);
    return false;
}

static bool load(struct document *doc, const char *path, struct error *err)
{
    if (!document_load(doc, path, err))
        return suggest_file(path, err);
    return json_object_get(doc->root, "env") ||
           !(json_object_get(doc->root, "prompt") || json_object_get(doc->root, "reward")) ||
           error_invalid(err,
                         "%s is an environment's file, not a run file; name it as the `id` of an "
                         "[[env]] in a run file, or try it with `rollq eval`",
                         path);
}

bool run_file_read(struct run_file *file, const char *path, const struct run_overrides *overrides,
                   struct error *err)
{
    *file = (struct run_file){
        .settings = json_pack("{s{} sb}", "tuning", "trainer", !overrides->no_trainer)};
    file->tuning = json_object_get(file->settings, "tuning");
    if (!load(&file->document, path, err))
        return false;
    bool is_prime_rl = prime_rl_is_shape_of(&file->document);
    file->inference_table = is_prime_rl ? "[rollq.inference]" : "[inference]";
    if ((is_prime_rl && !prime_rl_translate(&file->document, file->unused, err)) ||
        !run_overrides_apply(overrides, &file->document, err))
        return false;
    file->document.locate_key = is_prime_rl ? NULL : settings_locate_key;
    if (overrides->wandb)
        take_wandb(file);
    struct fields top = fields_of_document(&file->document, err);
    file->group_key = fields_name(&top, "rollouts_per_example");
    settings_read(&top, "", file->settings, file->unused);
    file->redis_url = json_text_at(fields_any(&top, "redis"), "url");
    file->bind = json_text_at(fields_any(&top, "broker"), "bind");
    read_identity(file, &top, overrides);
    int64_t group_size = read_batches(file, &top);
    read_inference(file, fields_table(&top, "inference"), overrides);
    read_buffer(file, &top, group_size);
    run_sources_read(file, &top, group_size);
    return close_top(&top);
}

void run_file_free(struct run_file *file)
{
    for (size_t i = 0; i < file->source_count; i++)
        if (file->sources[i].owns_env)
            env_free(file->sources[i].env);
    json_decref(file->settings);
    json_decref(file->wandb);
    free(file->group_key);
    for (size_t i = 0; i < USE_COUNT; i++)
        buf_free(&file->unused[i]);
    document_free(&file->document);
    *file = (struct run_file){0};
}

void run_file_log_notices(const struct run_file *file)
{
    const struct buf *trainer = &file->unused[USE_FOR_TRAINER];
    const struct buf *unapplied = &file->unused[USE_UNAPPLIED];
    if (trainer->size || unapplied->size)
        log_info("%s: %s%s%s%s%s", file->document.path,
                 trainer->size ? "left to the trainer: " : "", buf_text(trainer),
                 trainer->size && unapplied->size ? "; " : "",
                 unapplied->size ? "accepted but not applied: " : "", buf_text(unapplied));

    bool reshaped = false;
    for (size_t i = 0; i < file->source_count && file->sources[i].split == ENV_TRAIN; i++)
        reshaped |= sampling_reshapes(json_object_get(file->sources[i].settings, "sampling"));
    if (reshaped && json_is_true(json_object_get(file->settings, "tokens")) &&
        strcmp(json_text_at(file->settings, "logprob_mode"), "unknown") == 0)
        log_warning("the sampling settings reshape the distribution, and servers differ on whether "
                    "logprobs reflect that; tell the trainer with logprob_mode = \"raw\" or "
                    "\"processed\" under %s",
                    file->inference_table);
}
