#include "proto/store/create.h"

#include <inttypes.h>

#include "base/rng.h"
#include "base/text.h"
#include "proto/store/calls.h"
#include "proto/store/spread.h"

enum { UPLOAD_BYTES = 4 << 20 };

static struct span info_field(struct span info, const char *name)
{
    char *label = mem_printf("\n%s:", name);
    size_t at = text_find(info, label, 0), from = at + strlen(label);
    free(label);
    if (at == TEXT_NOT_FOUND)
        return span_of("");
    return (struct span){info.data + from, strcspn(info.data + from, "\r\n")};
}

struct store_server store_describe_server(struct redis *redis)
{
    struct error ignored;
    redisReply *reply = redis_call(redis, RESP("INFO", "memory", "persistence"), &ignored);
    struct span info = resp_span(reply), policy = info_field(info, "maxmemory_policy");
    struct store_server server = {.lacks_persistence =
                                      span_is(info_field(info, "aof_enabled"), "0")};
    text_to_int(info_field(info, "maxmemory"), &server.max_memory);
    server.max_memory = spread_capacity(redis, server.max_memory);
    server.has_cluster_replicas = redis_replica_count(redis) > 0;
    if (!span_is(policy, "noeviction"))
        text_copy_printable(server.eviction_policy, sizeof server.eviction_policy, policy);
    freeReplyObject(reply);
    return server;
}

bool store_find_run(struct redis *redis, const char *run, struct stored_run *found,
                    struct error *err)
{
    redisReply *reply = redis_call(redis, store_get_hash(run, "run"), err);
    bool exists = resp_field(reply, "format") != NULL;
    *found = (struct stored_run){.header = run_header_parse(reply)};
    if (exists)
        found->settings = store_parse_settings(run, reply, err);
    freeReplyObject(reply);
    return reply && (!exists || found->settings);
}

static bool upload(struct redis *redis, struct resp_command command, struct error *err)
{
    redisReply *reply = redis_call(redis, command, err);
    freeReplyObject(reply);
    return reply || error_prefix(err, "cannot store the run's data");
}

bool store_upload_env(struct redis *redis, const char *run, const struct source *source,
                      struct span frozen, struct error *err)
{
    struct resp_command set = RESP("SET", store_env_key(run, source).text);
    resp_add(&set, frozen);
    return upload(redis, set, err);
}

bool store_upload_examples(struct redis *redis, const char *run, const struct source *source,
                           int64_t first, struct span lines, struct error *err)
{
    int64_t index = first;
    for (size_t at = 0; at < lines.size;) {
        struct resp_command command = RESP("HSET", store_examples_key(run, source).text);
        while (at < lines.size && command.arguments.size < UPLOAD_BYTES) {
            size_t end = text_find(lines, "\n", at);
            resp_add_int(&command, index++);
            resp_add(&command, span_slice(lines, at, end));
            at = end + 1;
        }
        if (!upload(redis, command, err))
            return false;
    }
    return true;
}

bool store_download_env(struct redis *redis, const char *run, const struct source *source,
                        struct buf *frozen, struct error *err)
{
    redisReply *reply = redis_call(redis, RESP("GET", store_env_key(run, source).text), err);
    size_t size = resp_span(reply).size;
    if (reply && !size)
        error_set(err, ERROR_FAILED,
                  "Redis has lost the environment %s of the run \"%s\"; restore Redis, or start a "
                  "new run with --name",
                  source->name, run);
    buf_add_span(frozen, resp_span(reply));
    freeReplyObject(reply);
    return size > 0;
}

static void add_text_take(struct resp_command *command, char *text)
{
    resp_add_text(command, text);
    free(text);
}

/* What an amendment replaces: these fields of the run's hash. */
static void add_plan(struct resp_command *command, const struct settings *s)
{
    store_add_tuning(command, s);
    store_add_field(command, "defaults", 2);
    store_add_field(command, "pools", settings_has_pools(s));
    store_add_field(command, "eval_interval", s->rounds[SOURCE_EVAL].interval);
    store_add_field(command, "eval_size", s->rounds[SOURCE_EVAL].size);
    store_add_field(command, "val_interval", s->rounds[SOURCE_VAL].interval);
    store_add_field(command, "val_size", s->rounds[SOURCE_VAL].size);
    for (size_t i = 0; i < s->source_count; i++) {
        const struct source *source = &s->sources[i];
        add_text_take(command, mem_printf("source:%zu", i));
        add_text_take(command, mem_printf("%s %s", SOURCE_KIND_NAMES[source->kind], source->name));
        if (source->max_retries) {
            add_text_take(command, mem_printf("max_retries:%zu", i));
            resp_add_int(command, json_integer_value(source->max_retries));
        }
    }
}

static void add_beginning(struct resp_command *command, const struct settings *s, int format)
{
    resp_add_all(command, (const char *[]){"state", "running", "reason", "", "generation", "0",
                                           "delivered", "0", "trimmed", "0", "stream_bytes", "0",
                                           "next_seq", "1", "id", NULL});
    add_text_take(command, mem_printf("%016" PRIx64, rng_entropy()));
    store_add_field(command, "format", format);
    store_add_field(command, "bounded", 1);
    store_add_field(command, "groups_per_step", s->groups_per_step);
    store_add_field(command, "start_step", s->start_step);
    store_add_field(command, "restart_step", s->start_step);
    store_add_field(command, "version", s->paced && s->start_step ? -1 : s->start_step);
    store_add_field(command, "paced", s->paced);
    store_add_field(command, "max_off_policy_steps", s->max_off_policy_steps);
}

static struct resp_command with_clients_scripts(struct resp_command command)
{
    resp_add_text(&command, store_script_texts()[STORE_ANNOUNCE]);
    resp_add_text(&command, store_script_texts()[STORE_REWIND]);
    return command;
}

bool store_renew_scripts(struct redis *redis, const struct settings *s, struct error *err)
{
    redisReply *reply =
        redis_call(redis, with_clients_scripts(store_upkeep(redis, s, "renew_scripts")), err);
    freeReplyObject(reply);
    return reply != NULL;
}

struct settings *store_create_run(struct redis *redis, const struct settings *s, struct error *err)
{
    struct resp_command create = with_clients_scripts(store_script(redis, STORE_CREATE, s->name));
    add_plan(&create, s);
    add_beginning(&create, s, redis_primary_count(redis) ? RUN_FORMAT_SPREAD : RUN_FORMAT_INLINE);
    redisReply *reply = redis_call(redis, create, err);
    struct settings *standing = reply ? store_parse_settings(s->name, reply, err) : NULL;
    freeReplyObject(reply);
    return standing;
}

static void add_changes(struct resp_command *command, const json_t *changes)
{
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(changes); i++)
        buf_printf(&text, "%s%s", i ? "\n" : "", json_string_value(json_array_get(changes, i)));
    add_text_take(command, text.data);
}

static void add_consequences(struct resp_command *command, const struct amendment *a)
{
    const struct settings *s = a->change->settings;
    json_t *first_rounds = json_object(), *unscored = json_array();
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        if (a->change->alters_rounds[kind])
            json_object_set_new(first_rounds, SOURCE_KIND_NAMES[kind],
                                json_integer(a->first_rounds[kind]));
    bool had_pools = settings_has_pools(a->seen->settings);
    for (size_t i = 0; i < s->source_count; i++)
        if (a->change->is_altered[i] || had_pools != settings_has_pools(s) ||
            i >= a->seen->settings->source_count)
            json_array_append_new(unscored, json_integer((json_int_t)i));
    json_t *all = json_pack("{so so so}", "cursor", cursor_fields(&a->cursor, s, true),
                            "first_rounds", first_rounds, "unscored", unscored);
    struct buf text = {0};
    json_write(&text, all);
    json_decref(all);
    add_text_take(command, text.data);
}

enum amend_answer store_amend_run(struct redis *redis, const struct amendment *a,
                                  int64_t *full_step, struct error *err)
{
    const struct settings *s = a->change->settings;
    struct resp_command amend = store_script(redis, STORE_AMEND, s->name);
    resp_add_text(&amend, s->origin.run_id);
    resp_add_int(&amend, a->seen->header.generation);
    resp_add_int(&amend, (int64_t)a->seen->header.next_seq);
    resp_add_int(&amend, s->origin.amendments);
    add_changes(&amend, a->change->amended);
    add_consequences(&amend, a);
    add_plan(&amend, s);
    redisReply *reply = redis_call(redis, amend, err);
    *full_step = resp_int(reply, -1);
    enum amend_answer answer = !reply ? AMEND_FAILED : *full_step < 0 ? AMEND_BUSY : AMEND_DONE;
    freeReplyObject(reply);
    return answer;
}
