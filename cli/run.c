/* rollq run: Redis, a broker and workers, as child processes. */
#include <inttypes.h>

#include "base/log.h"
#include "base/net/curve.h"
#include "base/net/exporter.h"
#include "base/net/url.h"
#include "base/rng.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/run/run_arguments.h"
#include "cli/supervise/private_redis.h"
#include "cli/supervise/supervisor.h"

enum { PROBE_TIMEOUT_MS = 5000, MAX_PROBE_BYTES = 1 << 20 };

struct run_options {
    struct run_arguments shared;
    int64_t workers, concurrency, redis_port;
};

static void note_reach(void *reached, const struct http_reply *reply)
{
    *(bool *)reached = !reply->unreachable;
}

/* Workers would wait for a server that is away. At the start it is more likely a typing error. */
static bool check_endpoints(const struct run_file *file, struct error *err)
{
    const json_t *base_urls = json_object_get(file->tuning, "base_url");
    const char *base_url = "";
    bool reached = false;
    for (size_t i = 0; i < json_array_size(base_urls) && !reached; i++) {
        base_url = json_string_value(json_array_get(base_urls, i));
        char *url = url_join(base_url, "models");
        const struct http_request request = {
            .url = url, .timeout_ms = PROBE_TIMEOUT_MS, .max_reply_bytes = MAX_PROBE_BYTES};
        http_send_and_wait(json_text_at(file->tuning, "ca_file"), &request, note_reach, &reached);
        free(url);
    }
    return reached || error_fail(err,
                                 "cannot reach the inference server at %s: nothing accepts "
                                 "connections there; start it, or check -b and base_url",
                                 base_url);
}

/* The broker would find out too, but only after Redis and the workers had started. */
static bool check_http(const char *address, struct error *err)
{
    struct exporter *exporter = address ? exporter_open(address, err) : NULL;
    bool usable = exporter || !address;
    exporter_free(exporter);
    return usable;
}

static void add_option(struct flag_list *argv, const char *name, const char *value)
{
    if (!value)
        return;
    argv->items[argv->count++] = name;
    argv->items[argv->count++] = value;
}

static void add_switch(struct flag_list *argv, const char *name, bool on)
{
    if (on)
        argv->items[argv->count++] = name;
}

/* Redis's URL may hold a password, so it travels in the environment, which `ps` does not show. */
static int supervise_run(const struct run_options *o, const struct run_file *file, const char *url,
                         struct private_redis *private)
{
    const struct run_arguments *a = &o->shared;
    setenv("REDIS_URL", url, 1);
    setenv(SUPERVISED_VARIABLE, "1", 1);
    /* An abstract socket needs no port and leaves no file. */
    char *private_address = mem_printf("ipc://@rollq-%016" PRIx64, rng_entropy());
    const char *bind = run_bind_address(a, file), *address = bind ? bind : private_address;
    const char *wildcard = strstr(address, "//*:");
    char *reachable =
        wildcard ? mem_printf("tcp://127.0.0.1%s", wildcard + strlen("//*")) : mem_strdup(address);
    char *concurrency = o->concurrency ? mem_printf("%" PRId64, o->concurrency) : NULL;
    char *max_steps =
        a->overrides.max_steps ? mem_printf("%" PRId64, a->overrides.max_steps) : NULL;

    struct flag_list broker = {{"rollq", "broker", a->path}, 3}, worker = {{"rollq", "worker"}, 2};
    add_option(&broker, "--bind", address);
    add_option(&broker, "--name", a->overrides.name);
    add_option(&broker, "--model", a->overrides.model);
    add_option(&broker, "--max-steps", max_steps);
    add_option(&broker, "--env-args", a->overrides.env_args);
    add_option(&broker, "--keys", a->keys);
    add_option(&broker, "--http", a->http);
    add_switch(&broker, "--no-trainer", a->overrides.no_trainer);
    add_switch(&broker, "--wandb", a->overrides.wandb);
    add_switch(&broker, "--insecure", a->insecure);
    add_switch(&broker, "--log-json", a->log_json);
    for (size_t i = 0; i < a->overrides.base_urls.count; i++)
        add_option(&broker, "-b", a->overrides.base_urls.items[i]);
    add_option(&worker, "--broker", reachable);
    add_option(&worker, "--concurrency", concurrency);
    add_option(&worker, "--keys", a->keys);
    add_option(&worker, "--grace", "0");
    add_switch(&worker, "--stay", true);
    add_switch(&worker, "--log-json", a->log_json);

    json_t *allowances = json_array();
    for (size_t i = 0; i < file->source_count; i++)
        if (file->sources[i].owns_env)
            env_list_code(file->sources[i].env, allowances);
    for (size_t i = 0; i < json_array_size(allowances) && worker.count + 2 <= FLAGS_MAX_REPEATS;
         i++)
        add_option(&worker, "--allow", json_string_value(json_array_get(allowances, i)));

    /* A broker that is started again must not apply later edits of the file. */
    struct flag_list first_broker = broker;
    add_switch(&first_broker, "--amend", a->amend);
    int status =
        supervise(first_broker.items, broker.items, worker.items, (size_t)o->workers, private);
    json_decref(allowances);
    free(max_steps);
    free(concurrency);
    free(reachable);
    free(private_address);
    return status;
}

/* What every child would otherwise complain of, each in its own words. */
static bool check_shared_input(const struct run_arguments *a, const struct run_file *file,
                               struct error *err)
{
    enum { MAX_URL_FLAGS = (FLAGS_MAX_REPEATS - 32) / 2 };
    if (a->overrides.base_urls.count > MAX_URL_FLAGS)
        return error_invalid(err, "-b can be given at most %d times; list more under [inference]",
                             MAX_URL_FLAGS);
    const char *bind = run_bind_address(a, file);
    if (bind && (text_ends_with(span_of(bind), ":0") || text_ends_with(span_of(bind), ":*")))
        return error_invalid(err, "the workers cannot find %s; give it a port", bind);
    struct curve_keys *keys = a->keys ? curve_load(a->keys, "worker", "broker", err) : NULL;
    bool ok = keys || !a->keys;
    free(keys);
    return ok && run_check_addresses(a, file, err);
}

static int run_everything(const struct run_options *o, const struct run_file *file)
{
    struct error err = {0};
    const char *url = run_redis_url(&o->shared, file);
    if (!check_shared_input(&o->shared, file, &err) || !run_require_endpoints(file, &err) ||
        !check_http(o->shared.http, &err) || !check_endpoints(file, &err))
        return log_failure(&err);
    if (url)
        return supervise_run(o, file, url, NULL);

    struct private_redis redis = {0};
    const char *name = json_text_at(file->settings, "name");
    int status;
    if (private_redis_start(&redis, name, (unsigned)o->redis_port, &err)) {
        log_info("started Redis at %s, with its files in %s", redis.url, redis.folder);
        status = supervise_run(o, file, redis.url, &redis);
    } else {
        status = log_failure(&err);
    }
    private_redis_close(&redis);
    return status;
}

int command_run(int argc, char **argv)
{
    struct run_options o = {.workers = 2};
    run_arguments_init(&o.shared);
    const struct flag flags[] = {
        {'w', "workers", "N", "Worker processes (default: 2)", .integer = &o.workers, .min = 1,
         .max = SUPERVISOR_MAX_WORKERS},
        {'c', "concurrency", "N",
         "Most rollouts at once in each worker (default: what memory allows)",
         .integer = &o.concurrency, .min = 1, .max = MAX_CONCURRENCY},
        {0, "redis-port", "PORT", "The port of the private Redis (default: any free port)",
         .integer = &o.redis_port, .min = 1, .max = 65535},
        {0},
    };
    const struct usage usage = {
        .command = "run",
        .summary =
            "Produces a run's rollouts on this machine, with a broker and workers. With no\n"
            "Redis named, it starts a private one that persists in outputs/RUN/. It keeps\n"
            "pace with a trainer unless --no-trainer is given. After Ctrl-C or a crash, the\n"
            "same command resumes the run. `rollq env init capitals` writes the file below.",
        .example = "rollq run capitals/run.toml --check\n"
                   "rollq run capitals/run.toml -b http://localhost:8000/v1 --no-trainer",
        .operands = o.shared.operands,
        .flags = flags,
        .more_flags = o.shared.flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    log_set_json(o.shared.log_json);

    struct error err = {0};
    struct run_file file;
    if (!run_file_read(&file, o.shared.path, &o.shared.overrides, &err) ||
        !command_require_files(BROKER_MIN_FILES + (uint64_t)o.workers, &err)) {
        status = log_failure(&err);
    } else if (o.shared.check) {
        run_file_log_notices(&file);
        run_check(&o.shared, &file, &err);
        status = command_finish(&err);
    } else {
        status = run_everything(&o, &file);
    }
    run_file_free(&file);
    return status;
}
