#include "broker/pacing.h"

#include <math.h>

bool pacing_runs_ahead(const struct settings *s)
{
    return !s->oversampling_factor && s->paced && s->max_async_level > 0;
}

/* Running further ahead of a trainer that is behind would only make the data staler. */
bool pacing_awaits_trainer(const struct settings *s, const struct run_position *at)
{
    int64_t untrained = settings_full_step(s, at->delivered) - at->version;
    return s->paced && untrained > s->max_async_level + pacing_runs_ahead(s);
}

int64_t pacing_cap(const struct settings *s)
{
    return s->max_inflight_rollouts / s->sources[0].group_size;
}

int64_t pacing_window(const struct settings *s, const struct run_position *at,
                      int64_t oldest_version)
{
    int64_t last = at->version + 1 + s->max_async_level;
    int64_t last_safe = oldest_version + 1 + s->max_off_policy_steps;
    if (pacing_runs_ahead(s) && last_safe > last)
        last = last_safe;
    if (!s->paced || last > s->max_steps)
        last = s->max_steps;
    int64_t needed = (last - s->start_step) * s->groups_per_step - at->delivered;
    if (at->version < 0 || needed <= 0 || pacing_awaits_trainer(s, at))
        return 0;
    int64_t window = (int64_t)ceil((double)needed * fmax(1, s->oversampling_factor));
    return window < pacing_cap(s) ? window : pacing_cap(s);
}

/* Without a trainer no version advances, so the full steps stand in for it. */
static int64_t trained_step(const struct settings *s, const struct run_position *at)
{
    int64_t step = s->paced ? at->version : settings_full_step(s, at->delivered);
    return step < s->max_steps ? step : s->max_steps;
}

int64_t pacing_due(const struct settings *s, const struct run_position *at, enum source_kind kind)
{
    return schedule_due(&at->cursor, s, kind, trained_step(s, at));
}

bool pacing_is_done(const struct settings *s, const struct run_position *at)
{
    return at->delivered >= settings_total_groups(s) && trained_step(s, at) == s->max_steps;
}

const char *pacing_hopeless(const struct settings *s, const struct run_position *at,
                            int64_t version, enum ending *ending)
{
    int64_t full_step = settings_full_step(s, at->delivered);
    int64_t age = s->paced ? full_step - version : 0;
    *ending = ENDING_SURPLUS;
    if (full_step >= s->max_steps)
        return "the last step is full";
    if (age > 0 && s->max_async_level == 0)
        return "its step is full";
    *ending = ENDING_EXPIRED;
    return age > s->max_off_policy_steps ? "too stale for any step that is still open" : NULL;
}
