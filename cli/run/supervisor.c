#include "cli/run/supervisor.h"

#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/loop.h"
#include "base/program.h"
#include "cli/run/child.h"

enum { RESTARTS_PER_MINUTE = 20, STOP_LIMIT_MS = 20000, KILLED = 128, KEEP_GOING = -1 };

struct slot {
    const char *const *argv;
    pid_t pid; /* 0 when it is not running. */
    unsigned restarts;
    uint64_t counted_since_ms;
};

static int start(struct slot *slot)
{
    struct error err;
    char *self = program_self();
    pid_t pid = child_start(self, slot->argv, &err);
    free(self);
    slot->pid = pid > 0 ? pid : 0;
    return slot->pid ? KEEP_GOING : log_failure(&err);
}

/* Returns the status to exit with, or KEEP_GOING. */
static int check(struct slot *slot, bool is_broker)
{
    int status;
    if (!child_ended(slot->pid, &status))
        return KEEP_GOING;
    slot->pid = 0;
    /* A child that fails by itself has said why. A worker exits 0 only if someone drained it. */
    if (status < KILLED && (is_broker || status != 0))
        return status;
    if (clock_ms() - slot->counted_since_ms > 60000)
        *slot = (struct slot){.argv = slot->argv, .counted_since_ms = clock_ms()};
    if (++slot->restarts > RESTARTS_PER_MINUTE) {
        log_error("the %s keeps dying; the same command resumes the run", slot->argv[1]);
        return ERROR_FAILED;
    }
    log_warning("a %s ended (%s); starting another", slot->argv[1],
                status ? strsignal(status - KILLED) : "drained");
    return start(slot);
}

static void stop(struct slot *slots, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (slots[i].pid)
            kill(slots[i].pid, SIGTERM);
    for (size_t i = 0; i < count; i++)
        if (slots[i].pid)
            child_wait(slots[i].pid, STOP_LIMIT_MS);
}

int supervise(const char *const *broker_argv, const char *const *worker_argv, size_t workers)
{
    /* They stay blocked, so that a second Ctrl-C cannot cut the clean-up short. */
    sigset_t awaited;
    sigemptyset(&awaited);
    const int SIGNALS[] = {SIGCHLD, SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaddset(&awaited, SIGNALS[i]);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    struct slot *slots = mem_new(1 + workers, sizeof *slots);
    int status = KEEP_GOING;
    for (size_t i = 0; i <= workers && status == KEEP_GOING; i++) {
        slots[i].argv = i ? worker_argv : broker_argv;
        status = start(&slots[i]);
    }
    while (status == KEEP_GOING) {
        /* A library's thread may take a SIGCHLD, so look every second regardless. */
        int signal = sigtimedwait(&awaited, NULL, &(struct timespec){.tv_sec = 1});
        if (signal == SIGINT || signal == SIGTERM)
            status = KILLED + signal;
        for (size_t i = 0; i <= workers && status == KEEP_GOING; i++)
            status = check(&slots[i], i == 0);
    }
    /* Workers first, so that the broker records their tasks as handed back. */
    stop(slots + 1, workers);
    stop(slots, 1);
    free(slots);
    return status;
}
