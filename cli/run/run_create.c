#include "cli/run/run_create.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/run/run_data.h"
#include "proto/store/store.h"

static const int64_t DEFAULT_STREAM_BYTES = 8LL << 30;

static struct span info_field(struct span info, const char *name)
{
    char *label = mem_printf("\n%s:", name);
    size_t at = text_find(info, label, 0), from = at + strlen(label);
    free(label);
    if (at == TEXT_NOT_FOUND)
        return span_of("");
    return (struct span){info.data + from, strcspn(info.data + from, "\r\n")};
}

/* Warns of settings that weaken the guarantee, and returns `maxmemory`, or 0. An ACL may forbid
 * INFO, and then nothing is known. */
static int64_t inspect_redis(struct redis *redis)
{
    struct error ignored;
    redisReply *reply = redis_call(redis, RESP("INFO", "memory", "persistence"), &ignored);
    struct span info = resp_span(reply), policy = info_field(info, "maxmemory_policy");
    int64_t max_memory = 0;
    text_to_int(info_field(info, "maxmemory"), &max_memory);
    if (span_is(info_field(info, "aof_enabled"), "0"))
        log_warning("Redis persistence is off, so a restart of Redis would lose the run; set "
                    "`appendonly yes`");
    if (policy.size && !span_is(policy, "noeviction"))
        log_warning("Redis eviction is on (%.*s), which can delete parts of the run; set "
                    "`maxmemory-policy noeviction`",
                    SPAN_ARGS(policy));
    freeReplyObject(reply);
    return max_memory;
}

/* The examples, the ledger and Redis's own overhead need room beside the stream. */
static bool settle_budget(json_t *tuning, int64_t max_memory, struct error *err)
{
    int64_t budget = json_integer_value(json_object_get(tuning, "max_stream_bytes"));
    if (max_memory && budget > max_memory / 4 * 3)
        return error_invalid(err,
                             "max_stream_bytes (%" PRId64 ") is over three quarters of Redis's "
                             "maxmemory (%" PRId64 "); lower it, or give Redis more",
                             budget, max_memory);
    if (!budget)
        json_object_set_new(tuning, "max_stream_bytes",
                            json_integer(max_memory ? max_memory / 2 : DEFAULT_STREAM_BYTES));
    return true;
}

/* Returns the `format`, `settings` and any `delivered` of the run as it then stands. */
static redisReply *create_unless_present(const struct run_data *data, const struct settings *s,
                                         struct redis *redis, bool *existed, struct error *err)
{
    redisReply *found = redis_call(
        redis, RESP("HMGET", store_key(s->name, "run").text, "format", "settings", "delivered"),
        err);
    *existed = resp_span(resp_at(found, 0)).size > 0;
    if (!found || *existed)
        return found;
    freeReplyObject(found);
    if (!run_data_upload(data, s, redis, err))
        return NULL;
    struct resp_command create = store_script(redis, STORE_CREATE, s->name);
    resp_add_text(&create, store_script_text(STORE_ANNOUNCE));
    resp_add_text(&create, store_script_text(STORE_REWIND));
    store_add_new_run(&create, s);
    return redis_call(redis, create, err);
}

static bool check_services(const struct run_file *file, struct error *err)
{
    for (size_t i = 0; i < file->source_count; i++)
        if (file->sources[i].owns_env && !env_check_services(file->sources[i].env, err))
            return false;
    return true;
}

static bool has_room_for(const struct settings *s, int64_t delivered, struct error *err)
{
    return delivered <= settings_total_groups(s) ||
           error_invalid(err,
                         "the run \"%s\" is already past max_steps; raise that, or first run "
                         "`rollq rewind %s %" PRId64 "`",
                         s->name, s->name, s->max_steps);
}

struct settings *run_create_or_resume(struct run_file *file, struct redis *redis, struct error *err)
{
    struct run_data data = {0};
    struct settings *wanted = NULL, *stored = NULL;
    if (redis_wait_ready(redis, err) && check_services(file, err) &&
        run_data_load(&data, file, false, err) &&
        settle_budget(file->tuning, inspect_redis(redis), err))
        wanted = settings_from_json(file->settings, err);
    bool existed = false;
    redisReply *found = wanted ? create_unless_present(&data, wanted, redis, &existed, err) : NULL;
    if (found)
        stored = store_read_settings(wanted->name, resp_at(found, 0), resp_at(found, 1), err);
    if (stored)
        settings_keep_clashing_names(stored, wanted);
    if (!stored || !settings_compatible(stored, wanted, err) ||
        !has_room_for(wanted, resp_int(resp_at(found, 2), 0), err) ||
        !run_data_update(&data, stored, wanted, redis, err)) {
        settings_free(wanted);
        wanted = NULL;
    } else if (existed) {
        log_info("the run \"%s\" exists, and goes on from where it stands; another --name would "
                 "start afresh",
                 wanted->name);
    }
    settings_free(stored);
    freeReplyObject(found);
    run_data_free(&data);
    return wanted;
}
