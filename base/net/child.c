#include "base/net/child.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/net/loop.h"

enum { CANNOT_RUN = 127, WAIT_POLL_MS = 2, REAP_MS = 20 };

pid_t child_start(const char *program, const char *const *argv, const struct child_setting *setting,
                  struct error *err)
{
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        error_set(err, ERROR_FAILED, "cannot start %s: %s", argv[0], strerror(errno));
    if (pid != 0)
        return pid;

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    bool is_set = !setting || (dup2(setting->input, STDIN_FILENO) >= 0 &&
                               dup2(setting->output, STDOUT_FILENO) >= 0 &&
                               (!setting->folder || chdir(setting->folder) == 0));
    if (is_set && getppid() == parent)
        execv(program, (char *const *)argv);
    _exit(CANNOT_RUN);
}

bool child_ended(pid_t pid, int *status)
{
    int raw;
    if (waitpid(pid, &raw, WNOHANG) != pid)
        return false;
    *status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    return true;
}

bool child_has_ended(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == pid;
}

int child_wait(pid_t pid, uint64_t patience_ms)
{
    uint64_t deadline_ms = clock_ms() + patience_ms;
    int status;
    while (!child_ended(pid, &status)) {
        if (clock_ms() > deadline_ms)
            kill(pid, SIGKILL);
        uv_sleep(WAIT_POLL_MS);
    }
    return status;
}

void child_end_group(pid_t pid)
{
    kill(-pid, SIGKILL);
    /* In a container we are the first process, so orphans become ours. */
    while (waitpid(-pid, NULL, 0) > 0)
        continue;
}

void child_see_off(struct child_leaving *l)
{
    if (!l->pid)
        return;
    uint64_t now_ms = clock_ms();
    child_wait(l->pid, l->deadline_ms > now_ms ? l->deadline_ms - now_ms : 0);
    child_end_group(l->pid);
    timer_free(l->reaper);
    *l = (struct child_leaving){0};
}

static void reap(void *arg)
{
    struct child_leaving *l = arg;
    if (child_has_ended(l->pid) || clock_ms() > l->deadline_ms)
        child_see_off(l);
}

void child_dismiss(struct child_leaving *l, pid_t pid, uint64_t patience_ms)
{
    child_see_off(l);
    *l = (struct child_leaving){pid, clock_ms() + patience_ms, timer_new(reap, l)};
    timer_start(l->reaper, REAP_MS, REAP_MS);
}
