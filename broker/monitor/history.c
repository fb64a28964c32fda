#include "broker/monitor/history.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "broker/monitor/series.h"

enum {
    RECENT = 48,
    SHOWN_REWARDS = 16,
    MAX_POINTS_IN_A_CURVE = 512,
    MAX_POINTS_IN_ALL = 6144, /* Bounds the time that writing them out takes. */
    MAX_REASON_BYTES = 512,
};

struct recent {
    struct event {
        struct ledger_entry entry; /* Without its strings. */
        int64_t ms;
        char *text; /* Rewards or a reason. NULL in an empty place. */
    } ring[RECENT];
    size_t count;
};

struct history {
    const struct settings *settings;
    int64_t filling_step;
    struct series curves[SETTINGS_MAX_SOURCES];
    struct recent training, evaluation, failures;
};

static void remember(struct recent *r, const struct ledger_entry *entry, const char *text)
{
    struct event *e = &r->ring[r->count++ % RECENT];
    free(e->text);
    *e = (struct event){*entry, strtoll(entry->id, NULL, 10), mem_strdup(text)};
    e->entry.id = e->entry.rewards = e->entry.reason = NULL;
}

static void forget(struct event *e)
{
    free(e->text);
    e->text = NULL;
}

static void take_marker(struct history *h, const int64_t kept[SOURCE_KINDS])
{
    const struct source *sources = h->settings->sources;
    for (size_t i = 0; i < h->settings->source_count; i++)
        series_cut(&h->curves[i], kept[sources[i].kind]);
    for (size_t i = 0; i < RECENT; i++) {
        struct event *events[] = {&h->training.ring[i], &h->evaluation.ring[i]};
        for (size_t k = 0; k < COUNT_OF(events); k++)
            if (events[k]->entry.step > kept[sources[events[k]->entry.source].kind])
                forget(events[k]);
    }
    h->filling_step = kept[SOURCE_TRAIN] + 1;
}

/* A filtered group has no step. Leaving it out would hide the very examples that the policy has
 * mastered, so it counts towards the step that was being filled. */
static void take_scores(struct history *h, const struct ledger_entry *entry)
{
    const struct settings *s = h->settings;
    double sum = 0;
    size_t count = ledger_sum_rewards(entry->rewards, &sum);
    int64_t step = entry->step >= 0 ? entry->step : h->filling_step;
    if (count && step <= s->max_steps)
        series_add(&h->curves[settings_namesake(s, entry->source)], step, sum, count);
    if (entry->index >= 0)
        h->filling_step = entry->step + (entry->index == s->groups_per_step - 1);
}

/* A task that is cancelled by a drain or a rewind is no failure. One that used an attempt is. */
static bool is_failure(const struct ledger_entry *entry)
{
    return entry->outcome == OUTCOME_FAILED || entry->outcome == OUTCOME_EXPIRED ||
           (entry->outcome == OUTCOME_CANCELLED && ledger_entry_used_attempt(entry));
}

void history_take_entry(struct history *h, const struct ledger_entry *entry)
{
    if (entry->marker)
        take_marker(h, entry->kept);
    if (entry->marker || entry->source >= h->settings->source_count)
        return;
    if (ledger_entry_is_scored(entry))
        take_scores(h, entry);
    if (entry->outcome == OUTCOME_DELIVERED)
        remember(entry->index >= 0 ? &h->training : &h->evaluation, entry, entry->rewards);
    if (is_failure(entry))
        remember(&h->failures, entry, entry->reason);
}

void history_skip(struct history *h, int64_t step)
{
    h->filling_step = h->filling_step > step ? h->filling_step : step + 1;
}

/* Few digits keep the page's updates small. */
static json_t *mean_of(double sum, uint64_t count)
{
    return json_real(round(sum / (double)count * 1e6) / 1e6);
}

json_t *history_curves(const struct history *h)
{
    json_t *curves = json_array();
    for (size_t i = 0; i < h->settings->source_count; i++) {
        const struct source *source = &h->settings->sources[i];
        if (settings_namesake(h->settings, i) != i)
            continue;
        json_t *points = json_array();
        for (size_t at = 0; at < h->curves[i].count; at++) {
            const struct series_point *p = &h->curves[i].points[at];
            json_array_append_new(
                points, json_pack("[IIoI]", (json_int_t)p->first_step, (json_int_t)p->last_step,
                                  mean_of(p->sum, p->count), (json_int_t)p->count));
        }
        json_array_append_new(curves, json_pack("{ss ss so}", "env", source->name, "kind",
                                                SOURCE_KIND_NAMES[source->kind], "points", points));
    }
    return curves;
}

static void add_group(json_t *item, const struct event *e)
{
    const struct ledger_entry *entry = &e->entry;
    double sum = 0;
    size_t count = ledger_sum_rewards(e->text, &sum);
    json_t *rewards = json_array();
    const char *rest = e->text;
    double reward;
    while (json_array_size(rewards) < SHOWN_REWARDS && ledger_next_reward(&rest, &reward))
        json_array_append_new(rewards, json_real(reward));
    json_t *path = entry->index >= 0
                       ? json_sprintf("groups/%" PRId64 "-%" PRId64, entry->step, entry->index)
                       : json_sprintf("evals/%" PRId64 "-%" PRIu64, e->ms, entry->seq);
    json_object_update_new(item, json_pack("{so sI so? so}", "path", path, "step",
                                           (json_int_t)entry->step, "mean", mean_of(sum, count),
                                           "rewards", rewards));
}

static void add_outcome(json_t *item, const struct event *e)
{
    json_object_set_new(item, "outcome", json_string(OUTCOME_NAMES[e->entry.outcome]));
}

static void add_outcome_and_reason(json_t *item, const struct event *e)
{
    char reason[MAX_REASON_BYTES];
    text_copy_printable(reason, sizeof reason, span_of(e->text));
    json_object_set_new(item, "reason", json_string(reason));
    add_outcome(item, e);
}

static json_t *describe(const struct history *h, const struct recent *r,
                        void (*add_details)(json_t *item, const struct event *e))
{
    json_t *list = json_array();
    for (size_t back = 1; back <= RECENT && back <= r->count; back++) {
        const struct event *e = &r->ring[(r->count - back) % RECENT];
        if (!e->text)
            continue;
        const struct source *source = &h->settings->sources[e->entry.source];
        json_t *item =
            json_pack("{sI ss ss sI}", "ms", (json_int_t)e->ms, "env", source->name, "kind",
                      SOURCE_KIND_NAMES[source->kind], "example", (json_int_t)e->entry.example);
        add_details(item, e);
        json_array_append_new(list, item);
    }
    return list;
}

json_t *history_groups(const struct history *h, bool training)
{
    return describe(h, training ? &h->training : &h->evaluation, add_group);
}

json_t *history_failures(const struct history *h, bool with_text)
{
    return describe(h, &h->failures, with_text ? add_outcome_and_reason : add_outcome);
}

struct history *history_new(const struct settings *settings)
{
    struct history *h = mem_new(1, sizeof *h);
    h->settings = settings;
    h->filling_step = settings->start_step + 1;
    size_t share = MAX_POINTS_IN_ALL / settings->source_count;
    for (size_t i = 0; i < settings->source_count; i++)
        h->curves[i].limit = share < MAX_POINTS_IN_A_CURVE ? share : MAX_POINTS_IN_A_CURVE;
    return h;
}

void history_free(struct history *h)
{
    if (!h)
        return;
    for (size_t i = 0; i < h->settings->source_count; i++)
        series_free(&h->curves[i]);
    for (size_t i = 0; i < RECENT; i++) {
        forget(&h->training.ring[i]);
        forget(&h->evaluation.ring[i]);
        forget(&h->failures.ring[i]);
    }
    free(h);
}
