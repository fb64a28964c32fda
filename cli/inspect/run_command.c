#include "cli/inspect/run_command.h"

#include <malloc.h>
#include <uv.h>

#include "base/log.h"
#include "cli/common/command.h"
#include "cli/common/defaults.h"
#include "cli/supervise/private_redis.h"
#include "proto/store/create.h"
#include "proto/store/store.h"

enum { LARGE_BLOCK_BYTES = 1 << 20 };

enum { CREATION_POLL_MS = 50, CREATION_WAIT_MS = 3600000 };

static bool connect_to_run(struct run_connection *c, const char *url, struct private_redis *private,
                           struct error *err)
{
    if (!settings_check_name(c->run, err))
        return false;
    bool named = url && *url, has_own = !named && private_redis_exists(c->run);
    if (has_own && !private_redis_visit(private, c->run, err))
        return false;
    if (!named)
        url = has_own ? private->url : DEFAULT_REDIS_URL;
    c->is_private = has_own;
    c->started_redis = private->pid != 0;
    c->redis = store_connect(url, c->run, err);
    if (!c->redis || redis_wait_ready(c->redis, err))
        return c->redis != NULL;
    if (!named && !has_own)
        error_set(err, ERROR_INVALID,
                  "there is no run in outputs/%s, and no Redis at the default port; check the "
                  "name, or pass --redis",
                  c->run);
    return false;
}

int run_command(struct usage usage, int argc, char **argv,
                void (*act)(const struct run_connection *c, void *arg, struct error *err),
                void *arg)
{
    /* Otherwise the heap keeps the room of each large group that has been read. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    struct run_connection c = {0};
    const char *url = getenv("REDIS_URL");
    struct operand operands[3] = {
        {.name = "RUN",
         .text = &c.run,
         .help = "The run's name: its file's name key, else that file's name without .toml"}};
    if (usage.operands)
        operands[1] = usage.operands[0];
    const struct flag flags[] = {
        {0, "redis", "URL",
         "The Redis that holds the run (default: $REDIS_URL, else the private one in outputs/RUN/, "
         "else " DEFAULT_REDIS_URL ")",
         .text = &url},
        {0},
    };
    usage.operands = operands;
    usage.more_flags = flags;
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    struct private_redis private = {0};
    if (connect_to_run(&c, url, &private, &err))
        act(&c, arg, &err);
    redis_free(c.redis);
    private_redis_close(&private);
    return command_finish(&err);
}

void run_await_creation(const struct run_connection *c)
{
    struct error ignored;
    for (uint64_t waited_ms = 0; waited_ms < CREATION_WAIT_MS; waited_ms += CREATION_POLL_MS) {
        struct stored_run found;
        bool absent = store_find_run(c->redis, c->run, &found, &ignored) && !found.settings;
        settings_free(found.settings);
        if (!absent)
            return;
        if (!waited_ms)
            log_info("waiting for the run \"%s\" to be created", c->run);
        uv_sleep(CREATION_POLL_MS);
    }
}
