#include "proto/store/store.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/lua.h"

/* Commits and creation are refused whole when Redis is full. The others must work even then,
 * because they are what frees the memory. */
static const char REFUSED_WHEN_FULL[] = "#!lua\n";
static const char ALLOWED_WHEN_FULL[] = "#!lua flags=allow-oom\n";
static const char READ_ONLY[] = "#!lua flags=no-writes\n";

static const char *const *script_texts(void)
{
    static const char *const PARTS[][2] = {
        [STORE_COMMIT] = {REFUSED_WHEN_FULL, commit_lua},
        [STORE_BROKER] = {ALLOWED_WHEN_FULL, broker_lua},
        [STORE_CREATE] = {REFUSED_WHEN_FULL, create_lua},
        [STORE_REWIND] = {ALLOWED_WHEN_FULL, rewind_lua},
        [STORE_ANNOUNCE] = {ALLOWED_WHEN_FULL, announce_lua},
        [STORE_INSPECT] = {READ_ONLY, inspect_lua},
    };
    static const char *texts[COUNT_OF(PARTS) + 1];
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (!texts[i])
            texts[i] = mem_printf("%s%s\n%s", PARTS[i][0], common_lua, PARTS[i][1]);
    return texts;
}

struct redis *store_connect(const char *url, struct error *err)
{
    return redis_new(url, script_texts(), err);
}

const char *store_script_text(enum store_script script)
{
    return script_texts()[script];
}

static struct store_key key_of(const char *run, const char *name, const char *suffix)
{
    struct store_key key;
    snprintf(key.text, sizeof key.text, "rollq:{%s}:%s%s", run, name, suffix);
    return key;
}

struct store_key store_key(const char *run, const char *name)
{
    return key_of(run, name, "");
}

struct store_key store_env_key(const char *run, const struct source *source)
{
    return key_of(run, "env:", source->env_key);
}

struct store_key store_examples_key(const char *run, const struct source *source)
{
    return key_of(run, "examples:", source->examples_print);
}

struct resp_command store_script(const struct redis *redis, enum store_script script,
                                 const char *run)
{
    return redis_script(redis, script, store_key(run, "run").text);
}

static void add_field(struct resp_command *command, const char *name, int64_t value)
{
    resp_add_text(command, name);
    resp_add_int(command, value);
}

/* Adds `text` and empties it. */
static void add_built(struct resp_command *command, struct buf *text)
{
    resp_add(command, buf_span(text));
    buf_free(text);
}

void store_add_tuning(struct resp_command *command, const struct settings *s)
{
    struct buf text = {0};
    json_write(&text, s->json);
    resp_add_text(command, "settings");
    add_built(command, &text);
    add_field(command, "max_steps", s->max_steps);
    add_field(command, "max_async_level", s->max_async_level);
    add_field(command, "keep_steps", s->keep_steps);
    add_field(command, "max_stream_bytes", s->max_stream_bytes);
}

struct settings *store_read_settings(const char *run, const redisReply *format,
                                     const redisReply *settings, struct error *err)
{
    int64_t number = resp_int(format, 0);
    if (number == STORE_FORMAT)
        return settings_parse(resp_span(settings), err);
    if (number == 0)
        error_set(err, ERROR_INVALID,
                  "there is no run \"%s\" in this Redis; check its name and the Redis URL", run);
    else
        error_set(err, ERROR_INVALID,
                  "the run \"%s\" has format %" PRId64 ", and this rollq reads format %d; "
                  "upgrade rollq",
                  run, number, STORE_FORMAT);
    return NULL;
}
