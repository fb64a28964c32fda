#include "cli/run/run_data.h"

#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "cli/env/earning_check.h"
#include "proto/store/create.h"

enum { FINGERPRINT_DIGITS = 32 };

struct collector {
    struct frozen_source *frozen;
    int64_t max_examples, offered;
    struct sha256 *hash;
    struct buf line;
    struct earning_sample sample;
};

static bool collect(void *arg, json_t *example, struct error *err)
{
    (void)err;
    struct collector *c = arg;
    c->offered++;
    if (c->frozen->count == c->max_examples)
        return true;
    earning_sample_offer(&c->sample, example);
    buf_truncate(&c->line, 0);
    json_write(&c->line, example);
    buf_add_text(&c->line, "\n");
    sha256_add(c->hash, buf_span(&c->line));
    spool_add(&c->frozen->examples, buf_span(&c->line));
    c->frozen->count++;
    return true;
}

static json_t *fingerprint(const struct buf *bytes)
{
    char hex[SHA256_HEX_SIZE];
    sha256_of(buf_span(bytes), hex);
    return json_stringn(hex, FINGERPRINT_DIGITS);
}

struct beginning {
    struct sha256 *hash;
    size_t bytes_left;
};

static bool hash_beginning(void *arg, struct span lines, __attribute__((unused)) struct error *err)
{
    struct beginning *b = arg;
    size_t size = lines.size < b->bytes_left ? lines.size : b->bytes_left;
    sha256_add(b->hash, span_slice(lines, 0, size));
    b->bytes_left -= size;
    return b->bytes_left;
}

static bool begins_with(const struct spool *examples, size_t size, const char *digest)
{
    if (examples->size < size)
        return false;
    struct beginning beginning = {sha256_new(), size};
    spool_read(examples, hash_beginning, &beginning, &(struct error){0});
    char hex[SHA256_HEX_SIZE];
    sha256_finish(beginning.hash, hex);
    return strcmp(hex, digest) == 0;
}

static void warn_unless_held_out(const struct run_data *data, const struct run_file *file,
                                 size_t at, const char *digest)
{
    const json_t *source = file->sources[at].settings;
    for (size_t i = 0; i < at && file->sources[at].split == ENV_EVAL; i++)
        if (file->sources[i].split == ENV_TRAIN &&
            begins_with(&data->sources[i].examples, data->sources[at].examples.size, digest))
            log_warning(
                "[%s] scores %s on its training examples; name held-out data in [[eval.env]]",
                json_text_at(source, "kind"), json_text_at(source, "name"));
}

static void warn_of_unearnable_thought(const struct planned_source *planned)
{
    const json_t *sampling = json_object_get(planned->settings, "sampling");
    const json_t *template = json_object_get(sampling, "chat_template_kwargs");
    if (json_is_false(json_object_get(template, "enable_thinking")) &&
        env_requires_thought(planned->env))
        log_warning("%s finds an answer only after a think block, so with enable_thinking = false "
                    "a right answer may earn nothing; turn thinking on for it",
                    json_text_at(planned->settings, "name"));
}

/* The first release read only a split's first shard. A source that it stored is given as `kept`,
 * and has only to match the beginning of the data. */
static bool load_examples(struct run_data *data, const struct run_file *file, size_t at,
                          const struct source *kept, struct error *err)
{
    const struct planned_source *planned = &file->sources[at];
    struct frozen_source *frozen = &data->sources[at];
    struct collector collector = {frozen, planned->max_examples, .hash = sha256_new()};
    bool is_cut =
        kept && (planned->max_examples < 0 || kept->example_count < planned->max_examples);
    if (is_cut)
        collector.max_examples = kept->example_count;
    bool is_loaded = env_load(planned->env, planned->split, collect, &collector, err);
    if (is_loaded)
        earning_sample_check(&collector.sample, planned->env);
    earning_sample_free(&collector.sample);
    char digest[SHA256_HEX_SIZE];
    sha256_finish(collector.hash, digest);
    buf_free(&collector.line);
    bool has_kept = is_cut && strncmp(digest, kept->examples_print, FINGERPRINT_DIGITS) == 0;
    if (!is_loaded) {
        /* The fault is then in data that the run does not use. */
        if (has_kept)
            err->kind = ERROR_FAILED;
        spool_free(&frozen->examples);
        return false;
    }
    if (has_kept && collector.offered > frozen->count)
        log_warning("%s goes on with the %u examples that the run was made with; pass --amend to "
                    "use all of its data's shards and rows",
                    kept->name, (unsigned)frozen->count);
    warn_unless_held_out(data, file, at, digest);
    warn_of_unearnable_thought(planned);
    if (planned->owns_env || planned->split == ENV_TRAIN)
        env_warn_of_idle_turns(planned->env,
                               (unsigned)json_integer_at(planned->settings, "max_turns"));
    json_object_update_new(planned->settings,
                           json_pack("{ss# sI}", "examples_fingerprint", digest, FINGERPRINT_DIGITS,
                                     "examples", (json_int_t)frozen->count));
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
        if (!load_examples(data, file, i, NULL, err))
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

bool run_data_recall(const struct run_file *file, const struct settings *stored,
                     struct redis *redis, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; i < file->source_count; i++) {
        const struct planned_source *planned = &file->sources[i];
        const char *name = json_text_at(planned->settings, "name");
        for (size_t k = 0; ok && env_url_arg(planned->env) && k < stored->source_count; k++) {
            const struct source *source = &stored->sources[k];
            if (source->retired || strcmp(source->name, name) != 0)
                continue;
            struct buf earlier = {0};
            ok = store_download_env(redis, stored->name, source, &earlier, err);
            if (ok)
                env_recall(planned->env, buf_span(&earlier));
            buf_free(&earlier);
        }
    }
    return ok;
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
        const struct source *kept = stored->origin.has_first_defaults ? source : NULL;
        bool has_data = load_examples(data, file, i, kept, err);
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

struct upload {
    struct redis *redis;
    const char *run;
    const struct source *source;
    int64_t count;
};

static bool upload_lines(void *arg, struct span lines, struct error *err)
{
    struct upload *u = arg;
    int64_t first = u->count;
    u->count += (int64_t)text_count(lines, "\n");
    return store_upload_examples(u->redis, u->run, u->source, first, lines, err);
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
        struct upload upload = {redis, wanted->name, source, 0};
        if (!has_examples && !spool_read(&frozen->examples, upload_lines, &upload, err))
            return false;
    }
    return true;
}

void run_data_free(struct run_data *data)
{
    for (size_t i = 0; i < COUNT_OF(data->sources); i++) {
        buf_free(&data->sources[i].env);
        spool_free(&data->sources[i].examples);
    }
}
