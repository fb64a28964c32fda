#include "cli/run/run_file.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "base/net/url.h"
#include "base/text.h"
#include "cli/run/run_sources.h"

enum {
    MAX_STEPS = 100000000,
    MAX_BATCH = 1 << 20,
    MAX_ENDPOINTS = 256,
    MAX_MODEL_BYTES = 512,
    FILTERED_BATCHES_BEFORE_STOP = 10,
    FEWEST_FILTERED_BEFORE_STOP = 200,
};

static const double YEAR_SECONDS = 365 * 86400.0;

/* Each keep_ function reads a key, and stores it in `out` under the same name. */
static int64_t keep_int(json_t *out, struct fields *f, const char *key, int64_t fallback,
                        int64_t min, int64_t max)
{
    int64_t value = fields_int(f, key, fallback, min, max);
    if (value >= min)
        json_object_set_new(out, key, json_integer(value));
    return value;
}

static void keep_number(json_t *out, struct fields *f, const char *key, double fallback, double min,
                        double max)
{
    json_object_set_new(out, key, json_real(fields_number(f, key, fallback, min, max)));
}

static bool keep_bool(json_t *out, struct fields *f, const char *key, bool fallback)
{
    bool value = fields_bool(f, key, fallback);
    json_object_set_new(out, key, json_boolean(value));
    return value;
}

/* As a fallback for keep_int: the key is left out when the file has none. */
static const int64_t UNSET = -1;

static void read_identity(struct run_file *file, struct fields *top,
                          const struct run_overrides *overrides)
{
    const char *slash = strrchr(file->document.path, '/');
    const char *base = slash ? slash + 1 : file->document.path, *dot = strrchr(base, '.');
    char *stem = span_dup((struct span){base, dot ? (size_t)(dot - base) : strlen(base)});
    const char *name = fields_string(top, "name", stem);
    name = overrides->name ? overrides->name : name;
    struct error why;
    if (settings_check_name(name, &why))
        json_object_set_new(file->settings, "name", json_string(name));
    else if (!top->err->kind)
        error_set(top->err, ERROR_INVALID, "%s, in `name` or --name", why.text);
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
    int64_t max_steps = keep_int(tuning, top, "max_steps", 100, 1, MAX_STEPS);
    if (keep_int(settings, top, "start_step", 0, 0, MAX_STEPS) >= max_steps)
        fields_refuse(top, "start_step", "must be below max_steps, which counts from step 1");

    int64_t batch = fields_int(top, "batch_size", 128, 1, MAX_BATCH);
    int64_t group = fields_int(top, "rollouts_per_example", 8, 1, SETTINGS_MAX_GROUP);
    if (batch % group)
        fields_refuse(top, "batch_size",
                      "counts rollouts, and %" PRId64
                      " is no multiple of rollouts_per_example (%" PRId64 "); change one of them",
                      batch, group);
    json_object_set_new(settings, "groups_per_step", json_integer(batch / group));

    int64_t bound = keep_int(settings, top, "max_off_policy_steps", 8, 0, MAX_STEPS);
    int64_t level = keep_int(tuning, top, "max_async_level", bound ? 1 : 0, 0, MAX_STEPS);
    if (level > bound)
        fields_refuse(top, "max_async_level",
                      "is above max_off_policy_steps (%" PRId64 "), so work would be admitted only "
                      "to expire; lower it, or raise that",
                      bound);

    keep_number(tuning, top, "oversampling_factor", 1, 1, 1000);
    int64_t inflight = keep_int(tuning, top, "max_inflight_rollouts", UNSET, 1, INT32_MAX);
    if (inflight != UNSET && fields_any(top, "oversampling_factor"))
        fields_refuse(top, "max_inflight_rollouts",
                      "cannot be combined with `oversampling_factor`; keep one");
    if (inflight != UNSET && inflight < group)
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
    static const char *const MODES[] = {"unknown", "raw", "processed", NULL};
    json_t *tuning = file->tuning;
    json_object_set_new(tuning, "base_url", read_base_urls(&f, &overrides->base_urls));
    const char *variable = fields_string(&f, "api_key_var", "OPENAI_API_KEY");
    /* Someone who pastes the key itself here must not see it stored or printed. */
    if (!*variable || variable[strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        fields_refuse(&f, "api_key_var",
                      "must be the upper-case name of an environment variable, not a key");
    json_object_set_new(tuning, "api_key_var", json_string(variable));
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
    keep_number(tuning, &f, "timeout_seconds", 1800, 0.01, YEAR_SECONDS);
    keep_int(tuning, &f, "max_retries", 5, 0, 100);
    keep_int(tuning, &f, "max_reply_bytes", 128 << 20, 1024, INT32_MAX);
    keep_bool(file->settings, &f, "tokens", true);
    json_object_set_new(file->settings, "logprob_mode",
                        json_string(MODES[fields_choice(&f, "logprob_mode", MODES, 0)]));
    fields_close(&f);
}

static void read_services(struct run_file *file, struct fields *top)
{
    json_t *tuning = file->tuning;
    struct fields redis = fields_table(top, "redis");
    file->redis_url = fields_string(&redis, "url", NULL);
    keep_int(tuning, &redis, "keep_steps", 2, 0, MAX_STEPS);
    keep_int(tuning, &redis, "max_stream_bytes", UNSET, 1, 1LL << 50);
    fields_close(&redis);

    struct fields broker = fields_table(top, "broker");
    file->bind = fields_string(&broker, "bind", NULL);
    keep_number(tuning, &broker, "lease_seconds", 8, 0.2, 3600);
    keep_number(tuning, &broker, "outage_seconds", 600, 0.1, YEAR_SECONDS);
    int64_t filtered = FILTERED_BATCHES_BEFORE_STOP *
                       json_integer_value(json_object_get(file->settings, "groups_per_step"));
    keep_int(tuning, &broker, "max_filtered_in_a_row",
             filtered > FEWEST_FILTERED_BEFORE_STOP ? filtered : FEWEST_FILTERED_BEFORE_STOP, 1,
             INT32_MAX);
    fields_close(&broker);
}

static void read_buffer(struct run_file *file, struct fields *top, struct fields *buffer,
                        int64_t group_size)
{
    static const char *const UNAPPLIED[] = {"easy_threshold", "hard_threshold",    "easy_fraction",
                                            "hard_fraction",  "skip_verification", NULL};
    int64_t seed = fields_int(buffer, "seed", 0, 0, INT64_MAX);
    if (keep_int(file->settings, top, "seed", seed, 0, INT64_MAX) != seed &&
        fields_any(buffer, "seed"))
        fields_refuse(top, "seed", "differs from `buffer.seed`; keep one");
    if (keep_bool(file->settings, buffer, "online_difficulty_filtering", false) && group_size == 1)
        fields_refuse(buffer, "online_difficulty_filtering",
                      "would drop every group of one rollout; raise rollouts_per_example");
    run_accept_keys(buffer, UNAPPLIED, &file->unapplied_keys);
    fields_close(buffer);
}

static void accept_others(struct run_file *file, struct fields *top)
{
    static const char *const FOR_TRAINER[] = {"learning_rate",  "lora_alpha",  "checkpoint_id",
                                              "cluster_name",   "loss",        "run_config",
                                              "wandb",          "checkpoints", "adapters",
                                              "infrastructure", "tailscale",   NULL};
    static const char *const UNAPPLIED[] = {
        "env_file",           "env_files",           "teacher", "pre_batch_filters",
        "post_batch_filters", "trajectory_strategy", NULL};
    fields_choice(top, "loss", (const char *[]){"rl", "sft", NULL}, 0);
    run_accept_keys(top, FOR_TRAINER, &file->trainer_keys);
    run_accept_keys(top, UNAPPLIED, &file->unapplied_keys);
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

bool run_file_read(struct run_file *file, const char *path, const struct run_overrides *overrides,
                   struct error *err)
{
    *file = (struct run_file){.settings = json_object()};
    if (!document_load(&file->document, path, err))
        return false;
    struct fields top = fields_of_document(&file->document, err);
    file->tuning = json_object();
    read_identity(file, &top, overrides);
    int64_t group_size = read_batches(file, &top);
    json_object_set_new(file->settings, "trainer", json_boolean(!overrides->no_trainer));
    keep_bool(file->settings, &top, "scale_advantages", false);
    read_inference(file, fields_table(&top, "inference"), overrides);
    read_services(file, &top);
    struct fields buffer = fields_table(&top, "buffer");
    run_sources_read(file, &top, &buffer, group_size);
    read_buffer(file, &top, &buffer, group_size);
    accept_others(file, &top);
    json_object_set_new(file->settings, "tuning", file->tuning);
    return close_top(&top);
}

void run_file_free(struct run_file *file)
{
    for (size_t i = 0; i < file->source_count; i++)
        if (file->sources[i].owns_env)
            env_free(file->sources[i].env);
    json_decref(file->settings);
    buf_free(&file->trainer_keys);
    buf_free(&file->unapplied_keys);
    document_free(&file->document);
    *file = (struct run_file){0};
}

static bool reshapes_distribution(const json_t *sampling)
{
    json_t *temperature = json_object_get(sampling, "temperature");
    json_t *top_p = json_object_get(sampling, "top_p");
    return (temperature && json_number_value(temperature) != 1) ||
           (top_p && json_number_value(top_p) < 1) ||
           json_number_value(json_object_get(sampling, "top_k")) > 0 ||
           json_number_value(json_object_get(sampling, "min_p")) > 0;
}

void run_file_log_notices(const struct run_file *file)
{
    const struct buf *trainer = &file->trainer_keys, *unapplied = &file->unapplied_keys;
    if (trainer->size || unapplied->size)
        log_info("%s: %s%s%s%s%s", file->document.path,
                 trainer->size ? "left to the trainer: " : "", buf_text(trainer),
                 trainer->size && unapplied->size ? "; " : "",
                 unapplied->size ? "accepted but not applied: " : "", buf_text(unapplied));

    bool reshaped = false;
    for (size_t i = 0; i < file->source_count && file->sources[i].split == ENV_TRAIN; i++)
        reshaped |= reshapes_distribution(json_object_get(file->sources[i].settings, "sampling"));
    if (reshaped && json_is_true(json_object_get(file->settings, "tokens")) &&
        strcmp(json_text_at(file->settings, "logprob_mode"), "unknown") == 0)
        log_warning("the sampling settings reshape the distribution, and servers differ on whether "
                    "logprobs reflect that; tell the trainer with logprob_mode = \"raw\" or "
                    "\"processed\" under [inference]");
}
