/* rollq broker */
#include "broker/process/broker.h"

#include "base/log.h"
#include "base/net/loop.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/inspect/summary.h"
#include "cli/run/run_arguments.h"
#include "cli/run/run_create.h"
#include "cli/track/tracker.h"
#include "proto/store/store.h"
#include "worker/model/access.h"

static int serve(const struct broker_options *options)
{
    struct error err = {0}, unread = {0};
    enum broker_result result = broker_serve(options, &err);
    if (result != BROKER_BROKEN && redis_ready(options->redis) &&
        !summary_print(options->redis, options->settings->name, false, &unread))
        log_warning("%s", unread.text);
    if (result == BROKER_STOPPED)
        log_info("stopped; the same command resumes the run");
    return result == BROKER_COMPLETE || result == BROKER_STOPPED ? 0 : log_failure(&err);
}

/* Frees `file` before serving, as its environments may hold a whole corpus. */
static int start(const struct run_arguments *a, struct run_file *file,
                 struct broker_options options)
{
    struct error err = {0};
    const char *url = run_redis_url(a, file);
    char *redis_url = mem_strdup(url ? url : DEFAULT_REDIS_URL);
    const char *bind = run_bind_address(a, file);
    char *address = mem_strdup(bind ? bind : DEFAULT_BROKER_ADDRESS);
    struct curve_keys *keys = NULL;
    struct settings *settings = NULL;
    if (run_require_endpoints(file, &err) && run_check_addresses(a, file, &err) &&
        (!a->http || (options.exporter = exporter_open(a->http, &err))) &&
        (!a->keys || (keys = curve_load(a->keys, "broker", "worker", &err))))
        options.redis = store_connect(redis_url, json_text_at(file->settings, "name"), &err);
    if (options.redis)
        settings = run_create_or_resume(file, a->amend, options.redis, &err);
    pid_t tracker =
        settings && a->overrides.wandb ? tracker_start(settings->name, redis_url, file->wandb) : 0;
    run_file_free(file);

    /* The key is the workers' to complain of, and most servers give their metrics without it. */
    char **headers =
        settings ? access_headers(settings->inference.api_key_var, NULL, &(struct error){0}) : NULL;
    options.headers = (const char *const *)headers;
    options.settings = settings;
    options.address = address;
    options.keys = keys;
    options.redis_url = redis_url;
    int status = settings ? serve(&options) : log_failure(&err);
    tracker_finish(tracker);
    access_free_headers(headers);
    settings_free(settings);
    redis_free(options.redis);
    exporter_free(options.exporter);
    free(redis_url);
    free(keys);
    free(address);
    return status;
}

int command_broker(int argc, char **argv)
{
    struct run_arguments a;
    run_arguments_init(&a);
    struct broker_options options = {0};
    const struct flag flags[] = {
        {0, "stay", NULL, "Keep running after the run ends", .on = &options.stay},
        {0},
    };
    const struct usage usage = {
        .command = "broker",
        .summary = "Creates or resumes a run, and hands its tasks to each `rollq worker` that\n"
                   "connects. With no Redis named, it uses " DEFAULT_REDIS_URL ". Exits 0\n"
                   "when the run is complete. On one machine, `rollq run` starts them all.",
        .example = "rollq broker capitals/run.toml -b http://localhost:8000/v1 "
                   "--redis redis://localhost --no-trainer",
        .operands = a.operands,
        .flags = a.flags,
        .more_flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    options.quiet_address =
        getenv(SUPERVISED_VARIABLE) && strncmp(a.bind ? a.bind : "", "ipc:", 4) == 0;
    log_set_name(getenv(SUPERVISED_VARIABLE) ? "rollq" : "broker");
    log_set_json(a.log_json);
    loop_raise_file_limit();

    struct error err = {0};
    struct run_file file;
    if (run_file_read(&file, a.path, &a.overrides, &err)) {
        run_file_log_notices(&file);
        if (!a.check)
            return start(&a, &file, options);
        run_check(&a, &file, &err);
    }
    run_file_free(&file);
    return command_finish(&err);
}
