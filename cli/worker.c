/* rollq worker */
#include "worker/worker.h"

#include "base/log.h"
#include "base/net/redis_url.h"
#include "cli/commands.h"
#include "cli/common/flags.h"
#include "worker/model/access.h"

enum { DEFAULT_CREDIT = 256 };

int command_worker(int argc, char **argv)
{
    struct worker_options options = {.redis_url = getenv("REDIS_URL")};
    struct flag_list brokers = {0}, allowed = {0};
    int64_t concurrency = 0, held_bytes = 1 << 30;
    double grace_s = 25, patience_s = 900;
    const char *key_folder = NULL, *http = NULL;
    bool log_json = false;
    const struct flag flags[] = {
        {0, "broker", "ADDRESS",
         "The broker's --bind; repeat it for standbys (default: " DEFAULT_BROKER_ADDRESS ")",
         .list = &brokers},
        {'c', "concurrency", "N", "Most rollouts at once (default: what memory allows)",
         .integer = &concurrency, .min = 1, .max = MAX_CONCURRENCY},
        {0, "redis", "URL",
         "The Redis that holds the run (default: $REDIS_URL, else the one that the broker names)",
         .text = &options.redis_url},
        {0, "keys", "FOLDER",
         "Holds worker.key and broker.pub from `rollq keygen` (default: no keys)",
         .text = &key_folder},
        {0, "allow", "NAME_OR_PATH",
         "A Python package, file or folder whose code a run may use; repeatable (default: none)",
         .list = &allowed},
        {0, "grace", "SECONDS", "Time to finish tasks after SIGTERM (default: 25)",
         .number = &grace_s, .max = 86400},
        {0, "patience", "SECONDS", "Give up when no broker answers for this long (default: 900)",
         .number = &patience_s, .max = 1e9},
        {0, "max-held-bytes", "N",
         "Take no work while more bytes of results than this await Redis (default: 1 GiB)",
         .integer = &held_bytes, .min = 1, .max = 1e15},
        {0, "stay", NULL, "Keep running after the run ends, and join the next",
         .on = &options.stay},
        {0, "http", "HOST:PORT", "Serve /metrics, /healthz and /readyz (default: off)",
         .text = &http},
        {0, "log-json", NULL, "Write logs as JSON lines", .on = &log_json},
        {0},
    };
    const struct usage usage = {
        .command = "worker",
        .summary =
            "Runs rollouts for a broker, and needs no run file or data. Exits 0 when the run\n"
            "is complete, or after SIGTERM once it has finished or returned its tasks.",
        .example = "rollq worker --broker tcp://127.0.0.1:5570",
        .flags = flags,
    };
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;
    log_set_name("worker");
    log_set_json(log_json);
    if (getenv(SUPERVISED_VARIABLE)) {
        log_set_level(LOG_WARNING);
        options.quiet = true;
    }
    if (!brokers.count)
        brokers.items[0] = DEFAULT_BROKER_ADDRESS;
    if (options.redis_url && !*options.redis_url)
        options.redis_url = NULL;

    struct error err = {0};
    struct curve_keys *keys = NULL;
    if ((options.redis_url && !redis_url_check(options.redis_url, &err)) ||
        (key_folder && !(keys = curve_load(key_folder, "worker", "broker", &err))))
        return log_failure(&err);
    if (http && !(options.exporter = exporter_open(http, &err))) {
        free(keys);
        return log_failure(&err);
    }
    options.brokers = brokers.items;
    options.allowed = allowed.items;
    options.keys = keys;
    options.credit = access_fit_concurrency(concurrency ? (size_t)concurrency : DEFAULT_CREDIT);
    size_t capacity = concurrency ? 0 : access_capacity();
    options.capacity = capacity > options.credit ? capacity : options.credit;
    options.caps_episodes = concurrency;
    options.max_held_bytes = (size_t)held_bytes;
    options.grace_ms = (uint64_t)(1000 * grace_s);
    options.patience_ms = (uint64_t)(1000 * patience_s);
    status = worker_serve(&options);
    exporter_free(options.exporter);
    free(keys);
    return status;
}
