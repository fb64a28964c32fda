#include "broker/process/dispatcher.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"

enum { BEATS_PER_LEASE = 8, MAX_BEAT_MS = 1000, RETURN_LOG_MS = 300000 };
enum { FAREWELL_MS = 2000, LAST_UPKEEP_MS = 10000 }; /* After the run's end. */

static uint64_t beat_ms(const struct dispatcher *d)
{
    uint64_t ms = d->options.settings->lease_ms / BEATS_PER_LEASE;
    return ms < MAX_BEAT_MS ? ms : MAX_BEAT_MS;
}

static void queue_admission(void *arg, uint64_t seq, const struct task_info *task, uint64_t earlier)
{
    struct dispatcher *d = arg;
    owner_queue_task(&d->owner, seq, task, earlier);
}

static void withdraw(void *arg, uint64_t seq, enum ending ending, const char *reason)
{
    struct dispatcher *d = arg;
    owner_withdraw(&d->owner, seq, ending, reason);
}

static void cancel(void *arg, struct member *worker, uint64_t seq)
{
    struct dispatcher *d = arg;
    worker_pool_send(d->pool, worker, &(struct wire_message){.type = WIRE_CANCEL, .seq = seq});
}

static void dismiss(void *arg, struct member *worker, bool lost)
{
    struct dispatcher *d = arg;
    if (lost)
        log_warning("the worker %s fell silent; its tasks go to the others", worker->name);
    worker_pool_forget(d->pool, worker);
}

static void close_run(void *arg, const char *failure)
{
    struct dispatcher *d = arg;
    owner_end_run(&d->owner, failure);
}

static void on_admitted(void *arg, uint64_t seq)
{
    struct dispatcher *d = arg;
    struct task_info task;
    struct place place =
        d->scheduler ? scheduler_place(d->scheduler, seq, &task) : (struct place){0};
    if (place.worker)
        worker_pool_send(d->pool, place.worker,
                         &(struct wire_message){.type = WIRE_TASK,
                                                .seq = seq,
                                                .source = task.source,
                                                .example = task.example,
                                                .replica = place.replica});
}

static void on_entry(void *arg, const struct ledger_entry *entry)
{
    struct dispatcher *d = arg;
    if (!d->scheduler)
        return;
    scheduler_take_entry(d->scheduler, entry);
    curriculum_take_entry(&d->curriculum, entry);
    series_keeper_note(&d->series);
    progress_take_entry(&d->progress, entry, d->owner.heard_ms);
    monitor_take_entry(d->monitor, entry);
}

static void list_replicas(void *arg)
{
    struct dispatcher *d = arg;
    struct buf list = {0};
    balancer_write_list(&d->balancer, &list);
    worker_pool_set_replicas(d->pool, buf_span(&list));
    buf_free(&list);
}

static void watch_replicas(struct dispatcher *d)
{
    const struct inference *inference = &d->options.settings->inference;
    if (d->load_reader)
        return;
    d->load_reader = load_reader_new(
        &(struct load_reader_options){&d->balancer, d->options.headers, inference->ca_file,
                                      d->options.pool.on_news, d->options.pool.arg});
    if (!inference->discover)
        return;
    d->discovery = discovery_new(&d->balancer, inference->base_urls, list_replicas, d);
    list_replicas(d);
}

static void stop_watching(struct dispatcher *d)
{
    load_reader_free(d->load_reader);
    discovery_free(d->discovery);
    d->load_reader = NULL;
    d->discovery = NULL;
}

static void end_serving(struct dispatcher *d, bool failed, const char *reason)
{
    stop_watching(d);
    worker_pool_end(d->pool, failed, reason);
    owner_set_aside(&d->owner, NULL);
    d->view = (struct scheduler_view){.delivered = scheduler_position(d->scheduler)->delivered};
    scheduler_free(d->scheduler);
    d->scheduler = NULL;
    d->phase = DISPATCHER_ENDED;
    d->ended_ms = clock_ms();
    error_set(&d->failure, failed ? ERROR_FAILED : ERROR_NONE, "the run has failed: %s", reason);
    log_progress_end();
    if (d->options.stay)
        log_write(failed ? LOG_ERROR : LOG_INFO, "%s; staying until stopped",
                  failed ? d->failure.text : "the run is complete");
}

static void poll_run(struct dispatcher *d)
{
    d->poll_again = d->polling;
    if (!d->polling)
        owner_poll(&d->owner);
    d->polling = true;
    /* A plain HSET that follows an announcement by script may be noticed only then. */
    d->next_poll_ms = clock_ms() + beat_ms(d);
}

static void on_run_change(void *arg, bool urgent)
{
    struct dispatcher *d = arg;
    if (urgent && d->phase == DISPATCHER_SERVING)
        poll_run(d);
    else
        d->options.pool.on_news(d->options.pool.arg);
}

/* `why` ends the line in the log. */
static void store_returns(struct dispatcher *d, const char *why)
{
    const struct settings *s = d->options.settings;
    bool tells = clock_ms() >= d->next_return_log_ms;
    for (size_t i = 0; i < s->source_count; i++) {
        int64_t count = curriculum_take_returned(&d->curriculum, i);
        if (!count)
            continue;
        owner_set_scores(&d->owner, i, d->curriculum.scores.of[i]);
        if (tells)
            log_info("%" PRId64 " examples of %s return from the easy and hard pools, %s", count,
                     s->sources[i].name, why);
        if (tells && d->phase == DISPATCHER_SERVING)
            d->next_return_log_ms = clock_ms() + RETURN_LOG_MS;
    }
}

static void dispatch(struct dispatcher *d)
{
    scheduler_dispatch(d->scheduler, OWNER_ENTRIES_PER_POLL);
    store_returns(d, "as too few others are left");
    const struct run_position *position = scheduler_position(d->scheduler);
    owner_admit(&d->owner, position->next_seq, &position->cursor);
}

/* Workers would be sent only a part of it. */
static void refuse_model(struct dispatcher *d, struct span model)
{
    struct error why;
    error_set(&why, ERROR_FAILED,
              "the announced model's name has %zu bytes, and the limit is %d; set a shorter one as "
              "`model` in the run's `policy` hash",
              model.size, WIRE_MAX_TEXT_BYTES);
    close_run(d, why.text);
}

static void on_polled(void *arg, const struct poll_answer *answer)
{
    struct dispatcher *d = arg;
    d->polling = false;
    d->trainer_is_mute = answer->is_mute && answer->phase == RUN_RUNNING;
    if (!answer->has_more)
        watch_arm(d->watch, answer->news_id, answer->ledger_id);
    if (d->phase != DISPATCHER_ENDED && answer->phase != RUN_RUNNING)
        end_serving(d, answer->phase != RUN_COMPLETE, answer->reason);
    d->view.version = answer->version;
    if (d->phase == DISPATCHER_ENDED)
        return;
    if (answer->model.size > WIRE_MAX_TEXT_BYTES) {
        refuse_model(d, answer->model);
        return;
    }

    worker_pool_set_policy(d->pool, d->owner.generation, answer->version, answer->model,
                           answer->is_labelled);
    scheduler_set_version(d->scheduler, answer->version);
    if (d->phase == DISPATCHER_LOADED)
        worker_pool_attach(d->pool, d->scheduler);
    d->phase = DISPATCHER_SERVING;
    dispatch(d);
    if (d->poll_again || answer->has_more)
        poll_run(d);
}

static void forget_run(void *arg)
{
    struct dispatcher *d = arg;
    if (d->pool)
        worker_pool_attach(d->pool, NULL);
    scheduler_free(d->scheduler);
    d->scheduler = NULL;
    series_keeper_reset(&d->series);
    d->phase = DISPATCHER_UNCLAIMED;
    d->polling = false;
}

static bool open_pool(struct dispatcher *d, struct error *err)
{
    const char *run = d->options.settings->name;
    struct worker_pool_options options = d->options.pool;
    options.welcome = (struct wire_message){.type = WIRE_WELCOME,
                                            .name = span_of(run),
                                            .session = d->owner.session,
                                            .text = span_of(redis_location(d->options.redis)),
                                            .beat_ms = beat_ms(d),
                                            .run_id = span_of(d->options.settings->origin.run_id)};
    d->pool = worker_pool_open(&options, err);
    if (!d->pool)
        return false;
    d->progress.join_command = worker_pool_join_command(d->pool);
    if (!d->options.quiet_address)
        log_info("serving the run \"%s\" at %s", run, worker_pool_address(d->pool));
    return true;
}

static void restore_tasks(struct dispatcher *d, const struct stored_tasks *tasks,
                          void (*restore)(struct scheduler *, uint64_t, const struct task_info *))
{
    const struct settings *s = d->options.settings;
    for (const struct stored_task *t = tasks->items; t < tasks->items + tasks->count; t++)
        if (t->info.source < s->source_count && !s->sources[t->info.source].retired)
            restore(d->scheduler, t->seq, &t->info);
}

static struct curriculum *load_curriculum(struct dispatcher *d, struct run_state *state)
{
    const struct settings *s = d->options.settings;
    curriculum_load(&d->curriculum, s, &state->scores);
    if (!d->was_loaded)
        curriculum_return_fractions(&d->curriculum, s->seed + state->header.next_seq);
    d->was_loaded = true;
    store_returns(d, "by easy_fraction and hard_fraction");
    return settings_has_pools(s) ? &d->curriculum : NULL;
}

static void close_side_connections(struct dispatcher *d)
{
    watch_free(d->watch);
    upkeep_free(d->upkeep);
    d->watch = NULL;
    d->upkeep = NULL;
}

bool dispatcher_load(struct dispatcher *d, struct run_state *state, struct error *err)
{
    d->standing_by = false;
    if (!d->pool && !open_pool(d, err))
        return false;
    watch_replicas(d);
    /* The last ones may still be connected to a primary that has been deposed. */
    close_side_connections(d);
    d->upkeep = upkeep_new(d->options.redis_url, d->options.settings);
    d->watch = watch_new(d->options.redis_url, d->options.settings->name, on_run_change, d);
    series_keeper_reset(&d->series);
    const struct run_header *run = &state->header;
    struct run_position position = {.curriculum = load_curriculum(d, state),
                                    .next_seq = run->next_seq,
                                    .delivered = run->delivered,
                                    .version = run->version};
    cursor_resume(&position.cursor, d->options.settings, &state->cursor);
    struct scheduler_effects effects = {queue_admission, withdraw, cancel, dismiss, close_run, d};
    d->scheduler =
        scheduler_new(d->options.settings, &d->balancer, &position, &effects, clock_ms());
    restore_tasks(d, &state->open, scheduler_restore_open);
    restore_tasks(d, &state->queued, scheduler_restore_queued);
    d->phase = DISPATCHER_LOADED;
    poll_run(d);
    return true;
}

void dispatcher_stand_by(struct dispatcher *d)
{
    d->standing_by = true;
    stop_watching(d);
    close_side_connections(d);
    worker_pool_free(d->pool);
    d->pool = NULL;
}

static bool keep_series(struct dispatcher *d, uint64_t now_ms)
{
    return series_keeper_tick(&d->series,
                              settings_full_step(d->options.settings, d->view.delivered),
                              d->phase == DISPATCHER_ENDED, now_ms);
}

static bool keep_up(struct dispatcher *d, bool is_ending, uint64_t now_ms)
{
    struct upkeep_view view = {d->owner.ledger.at.count, d->view.version, is_ending};
    d->series.start_step = upkeep_series_start(d->upkeep);
    return upkeep_tick(d->upkeep, view, now_ms);
}

/* The last upkeep waits for the workers to leave, as they may still be storing records. */
static bool wind_up(struct dispatcher *d, uint64_t now_ms)
{
    uint64_t since_ms = now_ms - d->ended_ms;
    bool is_alone = !worker_pool_size(d->pool) || since_ms > FAREWELL_MS;
    bool has_series = keep_series(d, now_ms);
    bool is_kept_up = has_series && is_alone && keep_up(d, true, now_ms);
    return is_kept_up || (has_series && since_ms > LAST_UPKEEP_MS);
}

bool dispatcher_tick(struct dispatcher *d, uint64_t now_ms)
{
    switch (d->phase) {
    case DISPATCHER_UNCLAIMED:
        if (d->owner.trouble.kind) {
            d->view.wait = WAIT_REDIS;
            d->view.trouble = d->owner.trouble.text;
            progress_show(&d->progress, &d->view, NULL, now_ms);
        }
        return true;
    case DISPATCHER_LOADED:
        return true;
    case DISPATCHER_SERVING:
        scheduler_tick(d->scheduler, now_ms);
        d->view = scheduler_view(d->scheduler);
        progress_show(&d->progress, &d->view, worker_pool_set_aside(d->pool), now_ms);
        keep_series(d, now_ms);
        keep_up(d, false, now_ms);
        if (now_ms >= d->next_beat_ms) {
            d->next_beat_ms = now_ms + beat_ms(d);
            worker_pool_beat(d->pool);
            owner_set_aside(&d->owner, worker_pool_set_aside(d->pool));
        }
        break;
    case DISPATCHER_ENDED:
        if (wind_up(d, now_ms) && !d->options.stay)
            return false;
        break;
    }
    if (!watch_is_armed(d->watch) || d->trainer_is_mute || now_ms >= d->next_poll_ms)
        poll_run(d);
    else if (d->phase == DISPATCHER_SERVING)
        dispatch(d);
    return true;
}

void dispatcher_begin_settling(struct dispatcher *d)
{
    series_keeper_note(&d->series);
    /* Workers may have filled a step since the last poll. */
    if (d->phase == DISPATCHER_SERVING)
        poll_run(d);
}

bool dispatcher_settle(struct dispatcher *d, uint64_t now_ms)
{
    if (d->phase == DISPATCHER_UNCLAIMED || d->phase == DISPATCHER_LOADED)
        return true;
    if (d->polling)
        return false;
    int64_t delivered =
        d->scheduler ? scheduler_position(d->scheduler)->delivered : d->view.delivered;
    return series_keeper_tick(&d->series, settings_full_step(d->options.settings, delivered), true,
                              now_ms);
}

struct broker_state dispatcher_state(const struct dispatcher *d)
{
    struct broker_state state = {
        .role = d->standing_by ? ROLE_STANDBY : ROLE_STARTING,
        .pool = d->pool,
        .balancer = &d->balancer,
        .findings = d->series.findings,
        .curriculum = d->scheduler ? scheduler_position(d->scheduler)->curriculum : NULL,
        .set_aside = worker_pool_set_aside(d->pool)};
    if (d->pool) {
        state.role = d->phase == DISPATCHER_ENDED ? ROLE_ENDED : ROLE_SERVING;
        state.view = d->scheduler ? scheduler_view(d->scheduler) : d->view;
        state.rate = progress_rate(&d->progress, state.view.delivered, clock_ms());
        state.seconds_left = time_left_seconds(&d->progress.time_left, d->options.settings,
                                               state.view.delivered, clock_ms());
    }
    /* The words in an old view may belong to a worker that has gone. */
    if (!d->scheduler) {
        state.view.wait = d->owner.trouble.kind ? WAIT_REDIS : WAIT_NOTHING;
        state.view.trouble = d->owner.trouble.kind ? d->owner.trouble.text : "";
    }
    return state;
}

void dispatcher_open(struct dispatcher *d, const struct dispatcher_options *options)
{
    *d = (struct dispatcher){
        .options = *options,
        .series.owner = &d->owner,
        .progress = {.settings = options->settings,
                     .balancer = &d->balancer,
                     .redis_location = redis_location(options->redis)},
    };
    balancer_init(&d->balancer, options->settings->inference.base_urls);
    owner_open(&d->owner, options->redis, options->settings,
               &(struct owner_events){forget_run, on_entry, on_polled, on_admitted, d});
}

void dispatcher_close(struct dispatcher *d)
{
    log_progress_end();
    if (d->pool && worker_pool_malformed(d->pool))
        log_warning("dropped %" PRIu64 " malformed messages in all",
                    worker_pool_malformed(d->pool));
    stop_watching(d);
    close_side_connections(d);
    forget_run(d);
    worker_pool_free(d->pool);
    d->pool = NULL;
    owner_close(&d->owner);
}

void dispatcher_free(struct dispatcher *d)
{
    balancer_free(&d->balancer);
    curriculum_free(&d->curriculum);
    series_keeper_free(&d->series);
}
