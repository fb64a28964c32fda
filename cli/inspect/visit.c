#include "cli/inspect/visit.h"

#include "cli/commands.h"
#include "cli/common/command.h"
#include "cli/run/private_redis.h"
#include "proto/store.h"

void visit_init(struct visit *v)
{
    *v = (struct visit){
        .redis_url = getenv("REDIS_URL"),
        .flags = {{0, "redis", "URL", "Default: $REDIS_URL, else the run's own under outputs/",
                   .text = &v->redis_url}},
    };
}

static bool connect_to_run(struct visit *v, struct private_redis *private, struct error *err)
{
    if (!settings_check_name(v->run, err))
        return false;
    bool named = v->redis_url && *v->redis_url, has_own = !named && private_redis_exists(v->run);
    if (has_own && !private_redis_visit(private, v->run, err))
        return false;
    v->started_redis = private->pid != 0;
    v->redis = store_connect(named     ? v->redis_url
                             : has_own ? private->url
                                       : DEFAULT_REDIS_URL,
                             err);
    if (!v->redis || redis_wait_ready(v->redis, err))
        return v->redis != NULL;
    if (!named && !has_own)
        error_set(err, ERROR_INVALID,
                  "there is no run in outputs/%s, and no Redis at the default port; check the "
                  "name, or pass --redis",
                  v->run);
    return false;
}

int visit_run(struct visit *v, bool (*act)(struct visit *v, void *arg, struct error *err),
              void *arg)
{
    struct error err = {0};
    struct private_redis private = {0};
    if (connect_to_run(v, &private, &err))
        act(v, arg, &err);
    redis_free(v->redis);
    private_redis_close(&private);
    return command_finish(&err);
}
