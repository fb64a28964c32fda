#include "cli/run/run_data.h"

#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "cli/env/earning_check.h"
#include "proto/store/create.h"

enum { FINGERPRINT_DIGITS = 32 };

struct collector {
    struct frozen_source *frozen;
    int64_t max_examples;
    struct earning_sample sample;
};

static bool collect(void *arg, json_t *example, struct error *err)
{
    (void)err;
    struct collector *c = arg;
    if (c->frozen->count == c->max_examples)
        return true;
    earning_sample_offer(&c->sample, example);
    json_write(&c->frozen->examples, example);
    buf_add_text(&c->frozen->examples, "\n");
    c->frozen->count++;
    return true;
}

static json_t *fingerprint(const struct buf *bytes)
{
    char hex[SHA256_HEX_SIZE];
    sha256_of(buf_span(bytes), hex);
    return json_stringn(hex, FINGERPRINT_DIGITS);
}

static void warn_unless_held_out(const struct run_data *data, const struct run_file *file,
                                 size_t at)
{
    const json_t *source = file->sources[at].settings;
    for (size_t i = 0; i < at && file->sources[at].split == ENV_EVAL; i++)
        if (file->sources[i].split == ENV_TRAIN &&
            text_starts_with(buf_span(&data->sources[i].examples),
                             buf_text(&data->sources[at].examples)))
            log_warning(
                "[%s] scores %s on its training examples; name held-out data in [[eval.env]]",
                json_text_at(source, "kind"), json_text_at(source, "name"));
}

static bool load_examples(struct run_data *data, const struct run_file *file, size_t at,
                          struct error *err)
{
    const struct planned_source *planned = &file->sources[at];
    struct frozen_source *frozen = &data->sources[at];
    struct collector collector = {.frozen = frozen, .max_examples = planned->max_examples};
    bool is_loaded = env_load(planned->env, planned->split, collect, &collector, err);
    if (is_loaded)
        earning_sample_check(&collector.sample, planned->env);
    earning_sample_free(&collector.sample);
    if (!is_loaded) {
        buf_free(&frozen->examples);
        return false;
    }
    warn_unless_held_out(data, file, at);
    if (planned->owns_env || planned->split == ENV_TRAIN)
        env_warn_of_idle_turns(planned->env, (unsigned)json_integer_value(
                                                 json_object_get(planned->settings, "max_turns")));
    json_object_update_new(planned->settings, json_pack("{so sI}", "examples_fingerprint",
                                                        fingerprint(&frozen->examples), "examples",
                                                        (json_int_t)frozen->count));
    return true;
}

static void fingerprint_env(const struct planned_source *planned, const struct buf *frozen)
{
    char shape[SHA256_HEX_SIZE];
    env_fingerprint(planned->env, buf_span(frozen), shape);
    json_object_update_new(planned->settings,
                           json_pack("{ss# so}", "env_fingerprint", shape, FINGERPRINT_DIGITS,
                                     "env_key", fingerprint(frozen)));
}

bool run_data_load(struct run_data *data, struct run_file *file, bool local_only, struct error *err)
{
    for (size_t i = 0; i < file->source_count; i++) {
        const struct planned_source *planned = &file->sources[i];
        /* Only a host can tell whether a package is installed. */
        if (local_only && env_is_hosted(planned->env) && !env_check_scorers(planned->env, err))
            return false;
        if (local_only && env_downloads(planned->env))
            continue;
        if (!load_examples(data, file, i, err))
            return false;
        env_freeze(planned->env, &data->sources[i].env);
        fingerprint_env(planned, &data->sources[i].env);
    }
    return true;
}

/* Turns `err` into a warning if it says only that something is away, and not that it is wrong. */
static bool do_without(const struct source *source, const char *consequence, struct error *err)
{
    if (err->kind != ERROR_FAILED && !err->is_absent)
        return false;
    log_warning("%s %s: %s", source->name, consequence, err->text);
    *err = (struct error){0};
    return true;
}

bool run_data_reload(struct run_data *data, struct run_file *file,
                     const struct settings_change *resumed, struct redis *redis, struct error *err)
{
    const struct settings *stored = resumed->settings;
    bool has_tools[SETTINGS_MAX_SOURCES] = {0};
    for (size_t i = 0; i < file->source_count; i++) {
        const struct planned_source *planned = &file->sources[i];
        const struct source *source = &stored->sources[resumed->source_of[i]];
        size_t owner = 0;
        while (file->sources[owner].env != planned->env)
            owner++;
        if (owner == i && !(has_tools[i] = env_check_services(planned->env, err)) &&
            !do_without(source, "has a service that its rollouts will wait for", err))
            return false;
        bool has_data = load_examples(data, file, i, err);
        if (!has_data && !do_without(source, "goes on with the data in Redis, unchecked", err))
            return false;

        struct buf earlier = {0};
        if (!(has_tools[owner] && has_data) &&
            !store_download_env(redis, stored->name, source, &earlier, err)) {
            buf_free(&earlier);
            return false;
        }
        env_refreeze(planned->env, buf_span(&earlier), has_tools[owner], has_data,
                     &data->sources[i].env);
        buf_free(&earlier);
        fingerprint_env(planned, &data->sources[i].env);
    }
    return true;
}

bool run_data_upload(const struct run_data *data, const struct run_file *file,
                     const struct settings *stored, const struct settings *wanted,
                     const size_t *source_of, struct redis *redis, struct error *err)
{
    for (size_t i = 0; i < file->source_count; i++) {
        const struct source *source = &wanted->sources[source_of ? source_of[i] : i];
        bool has_env = false, has_examples = false;
        for (size_t k = 0; stored && k < stored->source_count; k++) {
            has_env |= strcmp(stored->sources[k].env_key, source->env_key) == 0;
            has_examples |= strcmp(stored->sources[k].examples_print, source->examples_print) == 0;
        }
        const struct frozen_source *frozen = &data->sources[i];
        if (!has_env && !store_upload_env(redis, wanted->name, source, buf_span(&frozen->env), err))
            return false;
        if (!has_examples &&
            !store_upload_examples(redis, wanted->name, source, buf_span(&frozen->examples), err))
            return false;
    }
    return true;
}

void run_data_free(struct run_data *data)
{
    for (size_t i = 0; i < COUNT_OF(data->sources); i++) {
        buf_free(&data->sources[i].env);
        buf_free(&data->sources[i].examples);
    }
}
