#include "cli/eval/evaluation.h"

#include <time.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "cli/eval/metadata.h"
#include "cli/eval/output.h"
#include "cli/eval/throttle.h"
#include "worker/measure.h"

enum { METADATA_INTERVAL_MS = 2000 };

/* A rollout that has ended is in memory until it is scored. */
enum { HELD_FOR_EACH_RUNNING = 8 };

struct slot {
    struct list link;
    struct evaluation *evaluation;
    struct berth berth;
    size_t example;
    double start;
    uint64_t start_ms;
};

struct evaluation {
    struct evaluation_options options;
    const struct plan *plan;
    struct engine *engine;
    size_t next_example; /* The one after that whose rollouts are being started. */
    size_t unstarted;    /* Rollouts of the latter. */
    size_t next_member;
    struct throttle throttle;
    struct last_said said;
    struct timer *starter;
    struct list slots;
    size_t held; /* Their rollouts. */
    uint64_t start_ms, metadata_due_ms;
    bool done;
    struct error *err;
};

static void on_rollout_done(void *arg, const struct group_result *result);

static double seconds_since(uint64_t start_ms)
{
    return (double)(clock_ms() - start_ms) / 1000;
}

static double seconds_taken(const struct evaluation *e)
{
    const struct archive *archive = e->options.archive;
    return seconds_since(e->start_ms) + (archive ? archive->earlier_seconds : 0);
}

static double seconds_since_epoch(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The first reason stands. */
static void stop_early(struct evaluation *e, const char *reason)
{
    if (!e->done)
        error_set(e->err, ERROR_FAILED, "%s", reason);
    e->done = true;
}

static bool has_unstarted(struct evaluation *e)
{
    const struct plan *plan = e->plan;
    while (!e->unstarted && e->next_example < plan_examples(plan)) {
        size_t scored = e->options.tally->examples[e->next_example++].scored;
        e->unstarted = plan->rollouts_per_example - scored;
        /* Which members were saved is not known, so those that resume get numbers of their own. */
        e->next_member = scored * plan->rollouts_per_example;
    }
    return e->unstarted;
}

static void start_group(struct evaluation *e, size_t replica)
{
    const struct plan *plan = e->plan;
    size_t size = e->options.in_groups ? e->unstarted : 1;
    size_t member = e->next_member;
    e->next_member += size;
    e->unstarted -= size;
    e->held += size;
    struct slot *slot = mem_new(1, sizeof *slot);
    *slot = (struct slot){.evaluation = e,
                          .example = e->next_example - 1,
                          .start = seconds_since_epoch(),
                          .start_ms = clock_ms()};
    list_append(&e->slots, &slot->link);
    throttle_move(&e->throttle, &slot->berth, (struct berth){replica, (int64_t)size});
    struct job job = {
        .env = plan->env,
        .example = json_array_get(plan->examples, slot->example),
        .sampling = plan->sampling,
        .max_turns = env_max_turns(plan->env),
        .first_member = member,
        .replica = replica,
    };
    engine_start(e->engine, &job, size, on_rollout_done, slot);
}

static void start_groups(void *arg)
{
    struct evaluation *e = arg;
    size_t replica;
    while (!e->done && has_unstarted(e) &&
           e->held < HELD_FOR_EACH_RUNNING * e->options.concurrency &&
           throttle_has_room(&e->throttle, &replica))
        start_group(e, replica);
    e->done |= !e->held && !has_unstarted(e);
}

/* Without limits that adapt, -c also bounds the rollouts that are being scored. */
static void on_progress(void *arg, struct group_progress progress)
{
    struct slot *slot = arg;
    struct evaluation *e = slot->evaluation;
    if (!balancer_sees_load(&e->throttle.balancer))
        return;
    throttle_move(&e->throttle, &slot->berth,
                  (struct berth){progress.replica ? progress.replica : slot->berth.replica,
                                 (int64_t)progress.running});
    timer_start(e->starter, 0, 0);
}

static bool save_metadata(struct evaluation *e, struct error *err)
{
    e->metadata_due_ms = clock_ms() + METADATA_INTERVAL_MS;
    return !e->options.archive ||
           metadata_write(e->options.archive->folder, e->options.tally, seconds_taken(e), err);
}

static void show_progress(const struct evaluation *e)
{
    const struct tally *t = e->options.tally;
    const struct upstream *aside = upstreams_next_aside(engine_upstreams(e->engine), NULL);
    struct buf note = {0};
    if (aside)
        buf_printf(&note, "; set aside: %s (%s)", aside->url, FAULTS[aside->health.cause].name);
    if (tally_scored(t))
        log_progress("%zu/%zu rollouts, mean reward %.3f, %zu errors%s", tally_finished(t),
                     plan_rollouts(e->plan), t->scores.reward.all.mean, t->failed, buf_text(&note));
    else if (!t->failed)
        log_progress("waiting for the first of %zu rollouts%s", plan_rollouts(e->plan),
                     buf_text(&note));
    else
        log_progress("%zu/%zu rollouts, none scored yet%s", t->failed, plan_rollouts(e->plan),
                     buf_text(&note));
    buf_free(&note);
}

static bool record(struct slot *slot, const struct group_result *result, size_t index,
                   struct error *err)
{
    struct evaluation *e = slot->evaluation;
    size_t id = plan_id_of(e->plan, slot->example);
    json_t *output =
        output_of_result(result, index, id, slot->start, seconds_since(slot->start_ms));
    bool saved = !e->options.archive || archive_append(e->options.archive, output, err);
    if (saved)
        tally_add(e->options.tally, output);
    json_decref(output);
    if (result->outcome == GROUP_SCORED)
        tally_note_correctness(e->options.tally, slot->example,
                               result->rollouts[index]->episode.score.correctness);
    if (result->outcome != GROUP_SCORED && (e->options.verbose || e->options.tally->failed == 1))
        log_warning("a rollout of example %zu failed: %s", id, result->reason);
    else if (e->options.verbose)
        log_info("example %zu: reward %.3f", id, result->rollouts[index]->record.reward);
    return saved && (clock_ms() < e->metadata_due_ms || save_metadata(e, err));
}

static void on_rollout_done(void *arg, const struct group_result *result)
{
    struct slot *slot = arg;
    struct evaluation *e = slot->evaluation;
    struct error why;
    e->held -= result->count;
    throttle_move(&e->throttle, &slot->berth, (struct berth){0});
    if (result->outcome == GROUP_SCORED && !e->done)
        measure_group(&e->options.tally->figures, result, slot->example, &e->said);
    if (result->outcome == GROUP_FATAL)
        stop_early(e, result->reason);
    for (size_t i = 0; i < result->count && !e->done; i++)
        if (!record(slot, result, i, &why))
            stop_early(e, why.text);
    list_remove(&slot->link);
    free(slot);
    if (!e->done)
        show_progress(e);
    start_groups(e);
}

static void on_signal(void *evaluation, int signal)
{
    (void)signal;
    stop_early(evaluation, "interrupted");
}

static void run_rollouts(struct evaluation *e)
{
    struct stop_signals *signals = stop_signals_new(on_signal, e);
    list_init(&e->slots);
    e->starter = timer_new(start_groups, e);
    throttle_init(&e->throttle, e->options.target, engine_upstreams(e->engine),
                  e->options.concurrency, e->options.adapts, start_groups, e);
    engine_set_policy(e->engine, 0, e->plan->model, NULL);
    show_progress(e);
    start_groups(e);
    loop_run_until(&e->done);
    log_progress_end();
    stop_signals_free(signals);
    engine_wind_down(e->engine);
    list_foreach (node, &e->slots)
        free(CONTAINER_OF(node, struct slot, link));
    throttle_free(&e->throttle);
    timer_free(e->starter);
}

bool evaluation_run(const struct evaluation_options *options, double *seconds, struct error *err)
{
    struct evaluation e = {
        .options = *options, .plan = options->tally->plan, .start_ms = clock_ms(), .err = err};
    e.engine =
        engine_new(&(struct engine_options){.inference = &options->target->inference,
                                            .headers = options->target->extra_headers,
                                            .max_rollouts = options->concurrency,
                                            .outage_ms = (uint64_t)(1000 * options->outage_seconds),
                                            .outage_setting = " (--outage-seconds)",
                                            .on_progress = on_progress},
                   err);
    if (e.engine && save_metadata(&e, err)) {
        run_rollouts(&e);
        struct error secondary;
        save_metadata(&e, err->kind ? &secondary : err);
    }
    engine_finish(e.engine);
    *seconds = seconds_taken(&e);
    return !err->kind;
}
