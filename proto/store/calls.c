#include "proto/store/calls.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "proto/lua.h"

/* Commits and creation are refused whole when Redis is full. The others must work even then,
 * because they are what frees the memory. */
static const char REFUSED_WHEN_FULL[] = "#!lua\n";
static const char ALLOWED_WHEN_FULL[] = "#!lua flags=allow-oom\n";
static const char READ_ONLY[] = "#!lua flags=no-writes\n";

const char *const *store_script_texts(void)
{
    static const char *const PARTS[][3] = {
        [STORE_COMMIT] = {REFUSED_WHEN_FULL, commit_lua},
        [STORE_BROKER] = {ALLOWED_WHEN_FULL, broker_lua},
        [STORE_CREATE] = {REFUSED_WHEN_FULL, create_lua},
        [STORE_REWIND] = {ALLOWED_WHEN_FULL, discard_lua, rewind_lua},
        [STORE_ANNOUNCE] = {ALLOWED_WHEN_FULL, announce_lua},
        [STORE_INSPECT] = {READ_ONLY, inspect_lua},
        [STORE_FIND_GROUP] = {READ_ONLY, find_group_lua},
        [STORE_SERIES] = {READ_ONLY, series_lua},
        [STORE_SEARCH] = {READ_ONLY, search_lua},
        [STORE_AMEND] = {REFUSED_WHEN_FULL, discard_lua, amend_lua},
        [STORE_UPKEEP] = {ALLOWED_WHEN_FULL, upkeep_lua},
    };
    static const char *texts[COUNT_OF(PARTS) + 1];
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (!texts[i])
            texts[i] = mem_printf("%s%s\n%s\n%s", PARTS[i][0], common_lua, PARTS[i][1],
                                  PARTS[i][2] ? PARTS[i][2] : "");
    return texts;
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

struct redis *store_client(const char *url, const char *run, const char *const *scripts,
                           struct error *err)
{
    return redis_new(url, store_key(run, "absent").text, scripts, err);
}

struct redis_confirmation store_confirmation(const struct settings *s)
{
    return (struct redis_confirmation){s->wait_replicas, s->wait_aof};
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

redisReply *store_call_script(struct redis *redis, enum store_script script, const char *run,
                              const char *const *arguments, struct error *err)
{
    /* The script's digest is not known until then. */
    if (!redis_wait_ready(redis, err))
        return NULL;
    struct resp_command command = store_script(redis, script, run);
    resp_add_all(&command, arguments);
    return redis_call(redis, command, err);
}

struct resp_command store_upkeep(const struct redis *redis, const struct settings *s,
                                 const char *operation)
{
    struct resp_command command = store_script(redis, STORE_UPKEEP, s->name);
    resp_add_all(&command, (const char *[]){operation, s->origin.run_id, NULL});
    return command;
}

struct resp_command store_get_hash(const char *run, const char *name)
{
    return RESP("HGETALL", store_key(run, name).text);
}

size_t store_choice(const redisReply *reply, const char *const *names, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (span_is(resp_span(reply), names[i]))
            return i;
    return 0;
}

const char *store_refusal(const redisReply *reply)
{
    return resp_is_error(reply) ? resp_text(reply) : NULL;
}

void store_add_field(struct resp_command *command, const char *name, int64_t value)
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
    store_add_field(command, "max_steps", s->max_steps);
    store_add_field(command, "max_async_level", s->max_async_level);
    store_add_field(command, "keep_steps", s->keep_steps);
    store_add_field(command, "max_stream_bytes", s->max_stream_bytes);
}

bool store_check_format(const char *run, const redisReply *hash, struct error *err)
{
    int64_t format = resp_int(resp_field(hash, "format"), 0);
    if (format == 0)
        return error_invalid(
            err, "there is no run \"%s\" in this Redis; check its name and the Redis URL", run);
    return format == RUN_FORMAT_INLINE || format == RUN_FORMAT_SPREAD ||
           error_invalid(err,
                         "the run \"%s\" has format %" PRId64 ", and this rollq reads up to "
                         "format %d; upgrade rollq",
                         run, format, RUN_FORMAT_SPREAD);
}

struct settings *store_parse_settings(const char *run, const redisReply *hash, struct error *err)
{
    if (!store_check_format(run, hash, err))
        return NULL;
    struct settings *s = settings_parse(resp_span(resp_field(hash, "settings")), err);
    if (!s)
        return NULL;
    struct settings_origin *origin = &s->origin;
    text_copy_printable(origin->run_id, sizeof origin->run_id, resp_span(resp_field(hash, "id")));
    origin->has_first_defaults = !resp_field(hash, "defaults");
    origin->is_bounded = resp_field(hash, "bounded") != NULL;
    origin->is_spread = resp_int(resp_field(hash, "format"), 0) == RUN_FORMAT_SPREAD;
    origin->amendments = resp_int(resp_field(hash, "amendments"), 0);
    return s;
}
