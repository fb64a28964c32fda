#include "cli/run/run_data.h"

#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "proto/store/create.h"

enum { FINGERPRINT_DIGITS = 32 };

struct collector {
    struct frozen_source *frozen;
    int64_t max_examples;
};

static bool collect(void *arg, json_t *example, struct error *err)
{
    (void)err;
    struct collector *c = arg;
    if (c->frozen->count == c->max_examples)
        return true;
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

bool run_data_load(struct run_data *data, struct run_file *file, bool local_only, struct error *err)
{
    for (size_t i = 0; i < file->source_count; i++) {
        const struct planned_source *planned = &file->sources[i];
        struct frozen_source *frozen = &data->sources[i];
        if (local_only && env_downloads(planned->env))
            continue;
        struct collector collector = {frozen, planned->max_examples};
        if (!env_load(planned->env, planned->split, collect, &collector, err))
            return false;
        warn_unless_held_out(data, file, i);
        env_freeze(planned->env, &frozen->env);
        char shape[SHA256_HEX_SIZE];
        env_fingerprint(planned->env, buf_span(&frozen->env), shape);
        json_object_update_new(planned->settings,
                               json_pack("{ss# so so sI}", "env_fingerprint", shape,
                                         FINGERPRINT_DIGITS, "env_key", fingerprint(&frozen->env),
                                         "examples_fingerprint", fingerprint(&frozen->examples),
                                         "examples", (json_int_t)frozen->count));
    }
    return true;
}

bool run_data_upload(const struct run_data *data, const struct settings *settings,
                     struct redis *redis, struct error *err)
{
    for (size_t i = 0; i < settings->source_count; i++) {
        const struct source *source = &settings->sources[i];
        const struct frozen_source *frozen = &data->sources[i];
        if (!store_upload_env(redis, settings->name, source, buf_span(&frozen->env), err) ||
            !store_upload_examples(redis, settings->name, source, buf_span(&frozen->examples), err))
            return false;
    }
    return true;
}

bool run_data_update(const struct run_data *data, const struct settings *stored,
                     const struct settings *wanted, struct redis *redis, struct error *err)
{
    for (size_t i = 0; i < wanted->source_count; i++) {
        const struct source *source = &wanted->sources[i];
        if (strcmp(source->env_key, stored->sources[i].env_key) != 0 &&
            !store_upload_env(redis, wanted->name, source, buf_span(&data->sources[i].env), err))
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
