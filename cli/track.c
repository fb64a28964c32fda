/* rollq track: Python's libraries do the logging, from the lines of series_feed.h. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/net/child.h"
#include "base/net/loop.h"
#include "base/program.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"
#include "cli/track/series_feed.h"

enum { POLL_MS = 500, REDIS_PATIENCE_MS = 60000, FLUSH_MS = 600000 };

struct track {
    bool wandb, offline, as_json, once, stay;
    const char *tensorboard, *project, *entity, *name;
    pid_t python;
    bool is_stopped, is_awake;
};

static FILE *start_python(struct track *t, struct error *err)
{
    const char *named = getenv("ROLLQ_PYTHON"), *name = named && *named ? named : "python3";
    char *python = program_named(name, NULL);
    json_t *options = json_pack("{sb sb ss? ss? ss? ss?}", "wandb", t->wandb, "offline", t->offline,
                                "tensorboard", t->tensorboard, "project", t->project, "entity",
                                t->entity, "name", t->name);
    int ends[2];
    FILE *out = NULL;
    if (!options) {
        error_invalid(err, "the options must be valid UTF-8");
    } else if (!python) {
        error_invalid(
            err, "there is no %s; install Python 3.10 or later, or name one in ROLLQ_PYTHON", name);
    } else if (pipe2(ends, O_CLOEXEC) != 0) {
        error_fail(err, "cannot make a pipe: %s", strerror(errno));
    } else {
        struct buf text = {0};
        json_write(&text, options);
        t->python =
            child_start(python, (const char *[]){python, "-m", "rollq.track", text.data, NULL},
                        &(struct child_setting){ends[0], STDERR_FILENO, NULL}, err);
        buf_free(&text);
        close(ends[0]);
        if (t->python > 0)
            out = mem_check(fdopen(ends[1], "w"));
        else
            close(ends[1]);
    }
    json_decref(options);
    free(python);
    return out;
}

static void wake(void *arg)
{
    ((struct track *)arg)->is_awake = true;
}

static void on_signal(void *arg, __attribute__((unused)) int signal)
{
    struct track *t = arg;
    t->is_stopped = t->is_awake = true;
}

static void follow(const struct run_connection *c, struct track *t, FILE *out, struct error *err)
{
    struct series_feed feed = {.name = c->run, .out = out};
    struct timer *timer = timer_new(wake, t);
    uint64_t heard_ms = clock_ms();
    for (bool is_last = false; !is_last;) {
        is_last = t->is_stopped || t->once || c->started_redis;
        *err = (struct error){0};
        if (series_feed_catch_up(&feed, c->redis, err))
            heard_ms = clock_ms();
        is_last |= (feed.is_final && !t->stay) || ferror(out) || err->kind == ERROR_INVALID ||
                   (t->python && child_has_ended(t->python)) ||
                   clock_ms() - heard_ms > REDIS_PATIENCE_MS;
        t->is_awake = is_last || t->is_stopped;
        timer_start(timer, POLL_MS, 0);
        loop_run_until(&t->is_awake);
    }
    if (err->kind == ERROR_FAILED)
        error_set(err, ERROR_FAILED, "%s; the same command logs the rest", err->text);
    timer_free(timer);
    series_feed_free(&feed);
}

static void track_run(const struct run_connection *c, void *arg, struct error *err)
{
    struct track *t = arg;
    if (t->as_json == (t->wandb || t->tensorboard)) {
        error_invalid(err, "give --wandb, --tensorboard DIR or both, or else --json");
        return;
    }
    if (!t->once && !c->started_redis)
        run_await_creation(c);
    struct stop_signals *signals = stop_signals_new(on_signal, t);
    FILE *out = t->as_json ? stdout : start_python(t, err);
    if (out)
        follow(c, t, out, err);
    if (out && !t->as_json) {
        fclose(out);
        if (child_wait(t->python, FLUSH_MS) != 0 && !err->kind)
            error_fail(err,
                       "Python could not log the series. If it has no module named rollq, run "
                       "`python3 -m pip install ./client` in rollq's source, or set ROLLQ_PYTHON");
    }
    stop_signals_free(signals);
}

int command_track(int argc, char **argv)
{
    struct track t = {0};
    const struct flag flags[] = {
        {0, "wandb", NULL, "Upload to Weights & Biases", .on = &t.wandb},
        {0, "project", "NAME", "The project there (default: $WANDB_PROJECT, else rollq)",
         .text = &t.project},
        {0, "entity", "NAME", "The user or team there (default: that of your login)",
         .text = &t.entity},
        {0, "name", "NAME", "The run's name there (default: RUN)", .text = &t.name},
        {0, "offline", NULL, "With --wandb, upload nothing, and keep files for `wandb sync`",
         .on = &t.offline},
        {0, "tensorboard", "DIR", "Write TensorBoard's event files in DIR (default: off)",
         .text = &t.tensorboard},
        {0, "json", NULL, "Print the series as JSON Lines instead", .on = &t.as_json},
        {0, "once", NULL, "Log what there is, and exit", .on = &t.once},
        {0, "stay", NULL, "Keep following after the run ends", .on = &t.stay},
        {0},
    };
    const struct usage usage = {
        .command = "track",
        .summary =
            "Logs a run's rewards and other figures by step and environment, from its first\n"
            "step until it ends. Give --wandb, --tensorboard or both, which need Python with\n"
            "rollq[tracking], or else --json.",
        .example = "rollq track capitals --tensorboard runs/capitals\n"
                   "rollq track capitals --json --once",
        .flags = flags,
    };
    return run_command(usage, argc, argv, track_run, &t);
}
