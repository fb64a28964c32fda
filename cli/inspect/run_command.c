#include "cli/inspect/run_command.h"

#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/supervise/private_redis.h"
#include "proto/store/store.h"

static bool connect_to_run(struct visit *v, const char *url, struct private_redis *private,
                           struct error *err)
{
    if (!settings_check_name(v->run, err))
        return false;
    bool named = url && *url, has_own = !named && private_redis_exists(v->run);
    if (has_own && !private_redis_visit(private, v->run, err))
        return false;
    if (!named)
        url = has_own ? private->url : DEFAULT_REDIS_URL;
    v->started_redis = private->pid != 0;
    v->redis = store_connect(url, err);
    if (!v->redis || redis_wait_ready(v->redis, err))
        return v->redis != NULL;
    if (!named && !has_own)
        error_set(err, ERROR_INVALID,
                  "there is no run in outputs/%s, and no Redis at the default port; check the "
                  "name, or pass --redis",
                  v->run);
    return false;
}

int visit_command(struct usage usage, int argc, char **argv,
                  void (*act)(const struct visit *v, void *arg, struct error *err), void *arg)
{
    struct visit v = {0};
    const char *url = getenv("REDIS_URL");
    struct operand operands[3] = {{.name = "RUN", .text = &v.run}};
    if (usage.operands)
        operands[1] = usage.operands[0];
    const struct flag flags[] = {
        {0, "redis", "URL", "Default: $REDIS_URL, else the run's own under outputs/", .text = &url},
        {0},
    };
    usage.operands = operands;
    usage.more_flags = flags;
    int status;
    if (!flags_parse(&usage, argc, argv, &status))
        return status;

    struct error err = {0};
    struct private_redis private = {0};
    if (connect_to_run(&v, url, &private, &err))
        act(&v, arg, &err);
    redis_free(v.redis);
    private_redis_close(&private);
    return command_finish(&err);
}
