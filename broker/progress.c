#include "broker/progress.h"

#include <inttypes.h>

#include "base/log.h"
#include "broker/set_aside.h"
#include "proto/store/store.h"

enum { NOTICED_WAIT_MS = 1500, ADVICE_MS = 300000, FAILURE_LOG_MS = 5000 };

static const char *const WAIT_NAMES[] = {"",          "the trainer", "workers",
                                         "inference", "a service",   "Redis"};

void progress_take_entry(struct progress *p, const struct ledger_entry *entry, uint64_t now_ms)
{
    const struct settings *s = p->settings;
    if (entry->marker || entry->source >= s->source_count)
        return;
    if (entry->outcome == OUTCOME_FAILED && now_ms >= p->next_failure_log_ms) {
        p->next_failure_log_ms = now_ms + FAILURE_LOG_MS;
        log_warning("example %u of %s failed: %s", entry->example, s->sources[entry->source].name,
                    entry->reason);
    }
    if (entry->index < 0)
        return;
    p->reward_count += ledger_sum_rewards(entry->rewards, &p->reward_sum);
    if (entry->index == s->groups_per_step - 1 && p->reward_count) {
        p->last_step_reward = p->reward_sum / (double)p->reward_count;
        p->has_last_step = true;
        p->reward_sum = 0;
        p->reward_count = 0;
    }
}

double progress_rate(const struct progress *p, int64_t delivered, uint64_t now_ms)
{
    size_t oldest_at = p->sample_count < PROGRESS_SAMPLES ? 0 : p->sample_count % PROGRESS_SAMPLES;
    const struct progress_sample *oldest = &p->samples[oldest_at];
    if (!p->sample_count || now_ms == oldest->ms || delivered < oldest->delivered)
        return 0;
    return (double)(delivered - oldest->delivered) * p->settings->sources[0].group_size * 1000 /
           (double)(now_ms - oldest->ms);
}

/* A sample is taken only when something was delivered, so that a slow run still has a rate. */
static void sample(struct progress *p, int64_t delivered, uint64_t now_ms)
{
    const struct progress_sample *newest =
        &p->samples[(p->sample_count + PROGRESS_SAMPLES - 1) % PROGRESS_SAMPLES];
    if (delivered < newest->delivered)
        p->sample_count = 0;
    if (!p->sample_count || (now_ms - newest->ms >= 1000 && delivered > newest->delivered))
        p->samples[p->sample_count++ % PROGRESS_SAMPLES] =
            (struct progress_sample){now_ms, delivered};
}

static void advise_on_trainer(const struct progress *p, const struct scheduler_view *view)
{
    const struct settings *s = p->settings;
    int64_t step = settings_full_step(s, view->delivered);
    if (view->version >= 0 && step < s->max_steps)
        step = view->version + 1;
    log_info("waiting for the trainer to announce the weights of step %" PRId64
             ". If it is not running, start it on the run \"%s\" at %s",
             step, s->name, p->redis_location);
    /* One that has announced before knows how. */
    if (view->version > s->start_step)
        return;
    log_info("a loop of your own announces with feed.announce(%" PRId64
             "), or HSET %s version %" PRId64,
             step, store_shown_keys(s->name).policy, step);
    log_info("to do without a trainer, start again with --no-trainer and a new --name");
}

static void advise(const struct progress *p, const struct scheduler_view *view)
{
    const struct settings *s = p->settings;
    switch (view->wait) {
    case WAIT_TRAINER:
        advise_on_trainer(p, view);
        break;
    case WAIT_WORKERS:
        log_info("waiting for workers. Start one with: %s", p->join_command);
        break;
    case WAIT_INFERENCE:
    case WAIT_SERVICE:
    case WAIT_REDIS:
        log_warning("waiting for %s, for up to %g s: %s", WAIT_NAMES[view->wait],
                    (double)s->outage_ms / 1000, view->trouble);
        break;
    case WAIT_NOTHING:
        break;
    }
}

static void advise_on_idleness(struct progress *p, const struct scheduler_view *view,
                               uint64_t now_ms)
{
    const struct settings *s = p->settings;
    double mean;
    if (!idle_watch_look(&p->idleness, s, view, balancer_fullness(p->balancer), now_ms, &mean))
        return;
    const char *remedy = "set oversampling_factor = \"auto\" to run ahead as far as "
                         "max_off_policy_steps allows";
    if (pacing_runs_ahead(s))
        remedy = "raise max_off_policy_steps or batch_size, so that oversampling_factor = \"auto\" "
                 "can run further ahead";
    else if (!s->max_async_level)
        remedy = "raise max_async_level above 0 and set oversampling_factor = \"auto\"";
    log_info("the inference servers had %.0f%% of the most that they have taken, in the last %d s, "
             "as pacing admits no more. Unless the trainer is the slower one, %s",
             100 * mean, IDLE_WATCH_MS / 1000, remedy);
}

static void add_duration(struct buf *line, double seconds)
{
    int64_t whole = (int64_t)seconds + 1;
    if (whole >= 3600)
        buf_printf(line, "%" PRId64 "h%02" PRId64 "m", whole / 3600, whole / 60 % 60);
    else if (whole >= 60)
        buf_printf(line, "%" PRId64 "m%02" PRId64 "s", whole / 60, whole % 60);
    else
        buf_printf(line, "%" PRId64 "s", whole);
}

void progress_show(struct progress *p, const struct scheduler_view *view, const json_t *set_aside,
                   uint64_t now_ms)
{
    const struct settings *s = p->settings;
    sample(p, view->delivered, now_ms);
    time_left_look(&p->time_left, s, view, now_ms);
    if (view->wait != p->wait)
        p->wait_since_ms = now_ms;
    p->wait = view->wait;
    if (!view->awaited.held)
        p->awaited_since_ms = now_ms;
    bool waiting = view->wait && now_ms - p->wait_since_ms >= NOTICED_WAIT_MS;
    if (waiting && now_ms >= p->next_advice_ms[view->wait]) {
        p->next_advice_ms[view->wait] = now_ms + ADVICE_MS;
        advise(p, view);
    }
    advise_on_idleness(p, view, now_ms);
    /* Zeros would look like a fault. */
    if (p->sample_count == 1 && !view->workers && !waiting) {
        log_progress("step %" PRId64 "/%" PRId64 " | starting",
                     settings_full_step(s, view->delivered), s->max_steps);
        return;
    }

    struct buf line = {0};
    double rate = progress_rate(p, view->delivered, now_ms);
    buf_printf(&line, "step %" PRId64 "/%" PRId64 " | %.*f rollouts/s",
               settings_full_step(s, view->delivered), s->max_steps, rate < 100 ? 1 : 0, rate);
    set_aside_describe(set_aside, &line);
    if (p->has_last_step || p->reward_count)
        buf_printf(&line, " | mean reward %.3f",
                   p->has_last_step ? p->last_step_reward
                                    : p->reward_sum / (double)p->reward_count);
    double seconds_left = time_left_seconds(&p->time_left, s, view->delivered, now_ms);
    if (waiting) {
        buf_printf(&line, " | waiting for %s", WAIT_NAMES[view->wait]);
    } else if (now_ms - p->awaited_since_ms >= NOTICED_WAIT_MS) {
        buf_printf(&line, " | keeping a place for the slow example %u of %s", view->awaited.example,
                   s->sources[view->awaited.source].name);
    } else if (seconds_left > 0) {
        buf_add_text(&line, " | ");
        add_duration(&line, seconds_left);
        buf_add_text(&line, " left");
    }
    log_progress("%s | %zu worker%s", line.data, view->workers, view->workers == 1 ? "" : "s");
    buf_free(&line);
}
