#include "cli/supervise/supervisor.h"

#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/net/child.h"
#include "base/net/loop.h"
#include "base/program.h"

enum {
    RESTARTS_PER_MINUTE = 20,
    MINUTE_MS = 60000,
    STOP_LIMIT_MS = 20000,
    SIGNAL_STATUS = 128,
    KEEP_GOING = -1
};

struct restarts {
    unsigned count;
    uint64_t since_ms;
};

struct supervised {
    const char *const *argv;
    pid_t pid; /* 0 when it is not running. */
    struct restarts restarts;
};

static bool may_restart(struct restarts *restarts, const char *who)
{
    if (clock_ms() - restarts->since_ms > MINUTE_MS)
        *restarts = (struct restarts){.since_ms = clock_ms()};
    if (++restarts->count > RESTARTS_PER_MINUTE)
        log_error("the %s keeps dying; the same command resumes the run", who);
    return restarts->count <= RESTARTS_PER_MINUTE;
}

static int start(struct supervised *child)
{
    struct error err;
    char *self = program_self();
    pid_t pid = child_start(self, child->argv, NULL, &err);
    free(self);
    child->pid = pid > 0 ? pid : 0;
    return child->pid ? KEEP_GOING : log_failure(&err);
}

/* Returns the status to exit with, or KEEP_GOING. */
static int restart_if_ended(struct supervised *child, bool is_broker)
{
    int status;
    if (!child_ended(child->pid, &status))
        return KEEP_GOING;
    child->pid = 0;
    /* A child that fails by itself has said why. A worker exits 0 only if someone drained it. */
    if (status < SIGNAL_STATUS && (is_broker || status != 0))
        return status;
    if (!may_restart(&child->restarts, child->argv[1]))
        return ERROR_FAILED;
    log_warning("a %s ended (%s); starting another", child->argv[1],
                status ? strsignal(status - SIGNAL_STATUS) : "drained");
    return start(child);
}

static int restart_redis_if_ended(struct private_redis *redis, struct restarts *restarts)
{
    int status;
    if (!redis || !child_ended(redis->pid, &status))
        return KEEP_GOING;
    redis->pid = 0;
    if (!may_restart(restarts, "private Redis"))
        return ERROR_FAILED;
    log_warning("Redis ended; starting it again from its files in %s", redis->folder);
    struct error err;
    return private_redis_restart(redis, &err) ? KEEP_GOING : log_failure(&err);
}

static void stop(struct supervised *children, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (children[i].pid)
            kill(children[i].pid, SIGTERM);
    for (size_t i = 0; i < count; i++)
        if (children[i].pid)
            child_wait(children[i].pid, STOP_LIMIT_MS);
}

int supervise(const char *const *first_broker_argv, const char *const *broker_argv,
              const char *const *worker_argv, size_t workers, struct private_redis *redis)
{
    /* They stay blocked, so that a second Ctrl-C cannot cut the clean-up short. */
    sigset_t awaited;
    sigemptyset(&awaited);
    const int SIGNALS[] = {SIGCHLD, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaddset(&awaited, SIGNALS[i]);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    struct supervised *children = mem_new(1 + workers, sizeof *children);
    int status = KEEP_GOING;
    for (size_t i = 0; i <= workers && status == KEEP_GOING; i++) {
        children[i].argv = i ? worker_argv : first_broker_argv;
        status = start(&children[i]);
    }
    children[0].argv = broker_argv;
    struct restarts of_redis = {0};
    while (status == KEEP_GOING) {
        /* A library's thread may take a SIGCHLD, so look every second regardless. */
        int signal = sigtimedwait(&awaited, NULL, &(struct timespec){.tv_sec = 1});
        if (signal == SIGINT || signal == SIGTERM)
            status = SIGNAL_STATUS + signal;
        else
            status = restart_redis_if_ended(redis, &of_redis);
        for (size_t i = 0; i <= workers && status == KEEP_GOING; i++)
            status = restart_if_ended(&children[i], i == 0);
    }
    /* Workers first, so that the broker records their tasks as handed back. */
    stop(children + 1, workers);
    stop(children, 1);
    free(children);
    return status;
}
