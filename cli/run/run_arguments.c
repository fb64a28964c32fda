#include "cli/run/run_arguments.h"

#include <stdio.h>

#include "base/log.h"
#include "base/net/redis_url.h"
#include "base/net/zsock.h"
#include "base/text.h"
#include "cli/common/defaults.h"
#include "cli/run/run_data.h"

void run_arguments_init(struct run_arguments *a)
{
    struct run_overrides *o = &a->overrides;
    *a = (struct run_arguments){
        .operands = {{.name = "FILE.toml",
                      .text = &a->path,
                      .help = "The run file: the model, the environments and the steps"}},
        .flags =
            {
                {'b', "base-url", "URL",
                 "An inference server; repeat it for each replica (default: the file's base_url)",
                 .list = &o->base_urls},
                {'m', "model", "MODEL", "The model to ask for (default: the file's model)",
                 .text = &o->model},
                {0, "name", "RUN",
                 "The run's name; a new one starts afresh (default: the file's name key, else FILE "
                 "without .toml)",
                 .text = &o->name},
                {0, "max-steps", "N", "How many steps to produce (default: the file's max_steps)",
                 .integer = &o->max_steps, .min = 1, .max = 1e8},
                {'a', "env-args", "JSON",
                 "Arguments that add to or replace those of the file's environment (default: {})",
                 .text = &o->env_args},
                {0, "redis", "URL",
                 "The Redis that holds the run (default: the file's [redis] url, else $REDIS_URL, "
                 "else " DEFAULT_REDIS_URL " for `broker` and a private one for `run`)",
                 .text = &o->redis_url},
                {0, "no-trainer", NULL,
                 "Produce every step without waiting for a trainer, and keep them all",
                 .on = &o->no_trainer},
                {0, "amend", NULL,
                 "Resume a stopped run with the file's changed sampling, environments or "
                 "evaluation",
                 .on = &a->amend},
                {0, "check", NULL, "Validate the file and any local data, then exit",
                 .on = &a->check},
                {0, "bind", "ADDRESS",
                 "Where workers connect (default: the file's [broker] bind, "
                 "else " DEFAULT_BROKER_ADDRESS " for `broker` and a private socket for `run`)",
                 .text = &a->bind},
                {0, "keys", "FOLDER",
                 "Encrypt, and admit only workers with a key from `rollq keygen` (default: no "
                 "keys)",
                 .text = &a->keys},
                {0, "insecure", NULL, "Allow --bind beyond this machine without --keys",
                 .on = &a->insecure},
                {0, "http", "HOST:PORT",
                 "Serve the status page, /metrics, /healthz and /readyz (default: off)",
                 .text = &a->http},
                {0, "wandb", NULL, "Log the series to Weights & Biases, as [wandb] says",
                 .on = &o->wandb},
                {0, "log-json", NULL, "Write logs as JSON lines", .on = &a->log_json},
            },
    };
}

const char *run_redis_url(const struct run_arguments *a, const struct run_file *file)
{
    const char *candidates[] = {a->overrides.redis_url,
                                getenv(SUPERVISED_VARIABLE) ? NULL : file->redis_url,
                                getenv("REDIS_URL")};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] && *candidates[i])
            return candidates[i];
    return NULL;
}

const char *run_bind_address(const struct run_arguments *a, const struct run_file *file)
{
    return a->bind ? a->bind : file->bind;
}

bool run_check_addresses(const struct run_arguments *a, const struct run_file *file,
                         struct error *err)
{
    const char *url = run_redis_url(a, file), *address = run_bind_address(a, file);
    if (url && !redis_url_check(url, err))
        return false;
    if (!address)
        return true;
    const char *colon = strrchr(address, ':');
    int64_t port;
    bool is_tcp = text_starts_with(span_of(address), "tcp://") &&
                  (strcmp(colon, ":*") == 0 ||
                   (text_to_int(span_of(colon + 1), &port) && port >= 0 && port <= 65535));
    if (!is_tcp && !text_starts_with(span_of(address), "ipc://"))
        return error_invalid(err, "cannot listen on \"%s\"; write it like tcp://127.0.0.1:5570",
                             address);
    return a->keys || a->insecure || zsock_is_local(address) ||
           error_invalid(err,
                         "%s would admit any worker on the network; make keys with `rollq keygen` "
                         "and pass --keys, or accept the risk with --insecure",
                         address);
}

bool run_require_endpoints(const struct run_file *file, struct error *err)
{
    return json_array_size(json_object_get(file->tuning, "base_url")) ||
           error_invalid(err, "no inference server is named; pass -b URL, or set base_url under %s",
                         file->inference_table);
}

bool run_check(const struct run_arguments *a, struct run_file *file, struct error *err)
{
    struct run_data data = {0};
    bool ok = run_check_addresses(a, file, err) && run_data_load(&data, file, true, err);
    for (size_t i = 0; ok && i < file->source_count; i++) {
        const json_t *source = file->sources[i].settings;
        printf("%-5s  %s: ", json_text_at(source, "kind"), json_text_at(source, "name"));
        if (!env_downloads(file->sources[i].env))
            printf("%u examples\n", data.sources[i].count);
        else
            puts(env_is_hosted(file->sources[i].env) ? "its code loads"
                                                     : "its data is downloaded on first use");
    }
    struct error lacking;
    if (ok && !run_require_endpoints(file, &lacking))
        log_info("%s", lacking.text);
    if (ok)
        printf("%s is valid\n", file->document.path);
    run_data_free(&data);
    return ok;
}
