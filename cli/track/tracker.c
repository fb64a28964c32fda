#include "cli/track/tracker.h"

#include <signal.h>

#include "base/log.h"
#include "base/net/child.h"
#include "base/program.h"

/* Under the time that `rollq run` gives a broker to stop. */
enum { FINISH_MS = 18000 };

pid_t tracker_start(const char *run, const char *redis_url, const json_t *table)
{
    static const char *const OPTIONS[][2] = {
        {"--project", "project"}, {"--entity", "entity"}, {"--name", "name"}};
    const char *argv[6 + 2 * COUNT_OF(OPTIONS) + 1] = {"rollq", "track", run, "--wandb", "--stay"};
    size_t count = 5;
    if (json_is_true(json_object_get(table, "offline")))
        argv[count++] = "--offline";
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++) {
        if (!json_text_at(table, OPTIONS[i][1]))
            continue;
        argv[count++] = OPTIONS[i][0];
        argv[count++] = json_text_at(table, OPTIONS[i][1]);
    }
    /* The URL may hold a password, which `ps` would show. */
    setenv("REDIS_URL", redis_url, 1);
    struct error err;
    char *self = program_self();
    pid_t pid = child_start(self, argv, NULL, &err);
    free(self);
    if (pid < 0)
        log_warning("%s; nothing is logged to Weights & Biases", err.text);
    return pid > 0 ? pid : 0;
}

void tracker_finish(pid_t pid)
{
    if (!pid)
        return;
    kill(pid, SIGTERM);
    if (child_wait(pid, FINISH_MS) != 0)
        log_warning("Weights & Biases may lack some steps; `rollq track RUN --wandb` logs all that "
                    "Redis has");
}
