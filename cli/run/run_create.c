#include "cli/run/run_create.h"

#include <inttypes.h>

#include "base/log.h"
#include "cli/run/run_resume.h"
#include "proto/store/create.h"
#include "proto/store/store.h"

static const int64_t DEFAULT_STREAM_BYTES = 8LL << 30;

/* Warns of settings that weaken the guarantee, and returns `maxmemory`, or 0. */
static int64_t inspect_redis(struct redis *redis, bool waits_for_replicas)
{
    struct store_server server = store_describe_server(redis);
    if (server.lacks_persistence)
        log_warning("Redis persistence is off, so a restart of Redis would lose the run; set "
                    "`appendonly yes`");
    if (*server.eviction_policy)
        log_warning("Redis eviction is on (%s), which can delete parts of the run; set "
                    "`maxmemory-policy noeviction`",
                    server.eviction_policy);
    if (server.has_cluster_replicas && !waits_for_replicas)
        log_warning("a failover in the cluster can lose its last records, which stops the trainer "
                    "until the run is rewound; set `wait_replicas = 1` under [redis]");
    return server.max_memory;
}

/* The examples, the ledger and Redis's own overhead need room beside the stream. */
static bool settle_budget(json_t *tuning, int64_t max_memory, struct error *err)
{
    int64_t budget = json_integer_at(tuning, "max_stream_bytes");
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

static bool check_services(const struct run_file *file, struct error *err)
{
    for (size_t i = 0; i < file->source_count; i++)
        if (file->sources[i].owns_env && !env_check_services(file->sources[i].env, err))
            return false;
    return true;
}

static bool load(struct run_data *data, struct run_file *file, struct error *err)
{
    return check_services(file, err) && run_data_load(data, file, false, err);
}

/* Returns the run as it then stands, which is another's if that was created first. */
static struct settings *create(struct run_data *data, struct run_file *file, struct redis *redis,
                               struct error *err)
{
    struct settings *s = load(data, file, err) ? settings_new(file->settings, err) : NULL;
    struct settings *standing = NULL;
    if (s && run_data_upload(data, file, NULL, s, NULL, redis, err))
        standing = store_create_run(redis, s, err);
    settings_free(s);
    return standing;
}

/* Settings are compared first, as that is quick and pairs each source with its stored one. */
static bool reload(struct run_data *data, struct run_file *file, const struct settings *stored,
                   struct redis *redis, struct error *err)
{
    struct settings_change resumed;
    bool ok = settings_change_make(&resumed, stored, file->settings, false, err) &&
              run_data_reload(data, file, &resumed, redis, err);
    settings_change_free(&resumed);
    return ok;
}

struct settings *run_create_or_resume(struct run_file *file, bool may_amend, struct redis *redis,
                                      struct error *err)
{
    const char *name = json_text_at(file->settings, "name");
    struct stored_run found = {0};
    /* So a server that cannot confirm writes is found before anything is stored. */
    struct redis_confirmation confirmation = {
        json_integer_at(file->tuning, "wait_replicas"),
        json_is_true(json_object_get(file->tuning, "wait_aof"))};
    redis_require(redis, confirmation);
    if (!store_find_run(redis, name, &found, err))
        return NULL;
    if (!settle_budget(file->tuning, inspect_redis(redis, confirmation.replicas), err) ||
        (found.header.is_rewinding && store_rewind(redis, found.settings, NULL, err) < 0)) {
        settings_free(found.settings);
        return NULL;
    }
    struct run_data data = {0};
    struct settings *stored = found.settings ? found.settings : create(&data, file, redis, err);
    bool is_loaded = stored != NULL;
    if (found.settings)
        is_loaded =
            run_data_recall(file, stored, redis, err) &&
            (may_amend ? load(&data, file, err) : reload(&data, file, stored, redis, err)) &&
            store_renew_scripts(redis, stored, err);
    struct settings *s = is_loaded ? run_resume(&data, file, may_amend, redis, err) : NULL;
    if (s && found.settings)
        log_info("the run \"%s\" exists, and goes on from where it stands; another --name would "
                 "start afresh",
                 name);
    settings_free(stored);
    run_data_free(&data);
    return s;
}
