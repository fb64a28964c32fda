#include "base/net/loop.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/mem.h"

uint64_t clock_ms(void)
{
    return uv_hrtime() / 1000000;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void loop_close_and_free(void *handle)
{
    if (handle)
        uv_close(handle, free_handle);
}

struct timer {
    uv_timer_t handle;
    loop_fn on_fire;
    void *arg;
};

struct timer *timer_new(loop_fn on_fire, void *arg)
{
    struct timer *t = mem_new(1, sizeof *t);
    uv_timer_init(uv_default_loop(), &t->handle);
    t->on_fire = on_fire;
    t->arg = arg;
    return t;
}

static void fire(uv_timer_t *handle)
{
    struct timer *t = (struct timer *)handle;
    t->on_fire(t->arg);
}

void timer_start(struct timer *t, uint64_t after_ms, uint64_t repeat_ms)
{
    uv_timer_start(&t->handle, fire, after_ms, repeat_ms);
}

void timer_stop(struct timer *t)
{
    uv_timer_stop(&t->handle);
}

void timer_free(struct timer *t)
{
    loop_close_and_free(t);
}

struct stop_signals {
    uv_signal_t *handles[2];
    void (*on_signal)(void *arg, int signal);
    void *arg;
};

static void deliver(uv_signal_t *handle, int signal)
{
    struct stop_signals *s = handle->data;
    s->on_signal(s->arg, signal);
}

struct stop_signals *stop_signals_new(void (*on_signal)(void *arg, int signal), void *arg)
{
    static const int NUMBERS[] = {SIGINT, SIGTERM};
    struct stop_signals *s = mem_new(1, sizeof *s);
    s->on_signal = on_signal;
    s->arg = arg;
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
        uv_signal_t *handle = s->handles[i] = mem_new(1, sizeof *handle);
        uv_signal_init(uv_default_loop(), handle);
        handle->data = s;
        uv_signal_start(handle, deliver, NUMBERS[i]);
        uv_unref((uv_handle_t *)handle);
    }
    return s;
}

void stop_signals_free(struct stop_signals *s)
{
    for (size_t i = 0; s && i < COUNT_OF(s->handles); i++)
        loop_close_and_free(s->handles[i]);
    free(s);
}

static void stop_if_done(uv_prepare_t *handle)
{
    if (*(const bool *)handle->data)
        uv_stop(handle->loop);
}

void loop_run_until(const bool *done)
{
    /* A timer may set the flag just before the loop would block, so look once more then. */
    uv_prepare_t *watch = mem_new(1, sizeof *watch);
    uv_prepare_init(uv_default_loop(), watch);
    watch->data = (void *)done;
    uv_prepare_start(watch, stop_if_done);
    uv_update_time(uv_default_loop());
    while (!*done)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    loop_close_and_free(watch);
}

void loop_run_once(void)
{
    uv_run(uv_default_loop(), UV_RUN_ONCE);
}

void loop_finish(void)
{
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    uv_loop_close(uv_default_loop());
}

uint64_t loop_raise_file_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : before;
}

bool loop_is_out_of_files(void)
{
    int spare = eventfd(0, EFD_CLOEXEC);
    if (spare < 0)
        return errno == EMFILE || errno == ENFILE;
    close(spare);
    return false;
}
