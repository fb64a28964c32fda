#include "broker/schedule.h"

#include "base/rng.h"

enum { FEISTEL_ROUNDS = 6 };

/* A keyed Feistel network permutes a power of four, and walking its cycle confines that to
 * `count`. No table is needed, whatever the number of examples. */
static uint32_t permute(uint64_t index, uint64_t count, uint64_t key)
{
    unsigned half_bits = 2;
    while ((1ULL << 2 * half_bits) < count)
        half_bits++;
    uint64_t half_mask = (1ULL << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & half_mask;
        for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
            uint64_t mixed = left ^ (rng_mix(key + (round << 32 | right)) & half_mask);
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return (uint32_t)index;
}

uint32_t schedule_example(const struct settings *s, size_t source, int64_t draw)
{
    uint64_t count = s->sources[source].example_count;
    uint64_t epoch = (uint64_t)draw / count;
    uint64_t key = rng_mix(rng_mix(rng_mix(s->seed + 1) + source) + epoch);
    return permute((uint64_t)draw % count, count, key);
}

static int64_t served(const struct cursor *cursor, size_t source)
{
    return cursor->drawn[source] - cursor->skipped[source];
}

uint32_t schedule_next_source(const struct cursor *cursor, const struct settings *s)
{
    uint32_t best = 0;
    double earliest = -1;
    for (uint32_t i = 0; i < s->source_count; i++) {
        if (!source_serves(&s->sources[i], SOURCE_TRAIN) || s->sources[i].ratio == 0)
            continue;
        double turn =
            ((double)(served(cursor, i) - cursor->mix_start[i]) + 0.5) / s->sources[i].ratio;
        if (earliest < 0 || turn < earliest) {
            earliest = turn;
            best = i;
        }
    }
    return best;
}

struct task_info schedule_peek(const struct cursor *cursor, const struct settings *s,
                               enum source_kind kind)
{
    if (kind == SOURCE_TRAIN) {
        uint32_t source = schedule_next_source(cursor, s);
        return (struct task_info){.source = source,
                                  .example = schedule_example(s, source, cursor->drawn[source])};
    }
    const struct round_plan *plan = &s->rounds[kind];
    struct task_info task = {
        .step = cursor->position[kind] / plan->size * plan->interval,
        .example = (uint32_t)(cursor->position[kind] % plan->size),
    };
    for (;; task.source++) {
        const struct source *source = &s->sources[task.source];
        if (!source_serves(source, kind))
            continue;
        if (task.example < source->example_count)
            return task;
        task.example -= source->example_count;
    }
}

void schedule_advance(struct cursor *cursor, const struct settings *s, const struct task_info *task)
{
    enum source_kind kind = s->sources[task->source].kind;
    if (kind == SOURCE_TRAIN)
        cursor->drawn[task->source]++;
    else
        cursor->position[kind]++;
}

int64_t schedule_due(const struct cursor *cursor, const struct settings *s, enum source_kind kind,
                     int64_t step)
{
    const struct round_plan *plan = &s->rounds[kind];
    int64_t end = step < 0 ? 0 : (step / plan->interval + 1) * plan->size;
    return end > cursor->position[kind] ? end - cursor->position[kind] : 0;
}

int64_t schedule_first_round(const struct settings *s, enum source_kind kind)
{
    const struct round_plan *plan = &s->rounds[kind];
    bool due_now = plan->at_start && s->start_step % plan->interval == 0;
    return s->start_step / plan->interval + !due_now;
}

static void cursor_start(struct cursor *cursor, const struct settings *s)
{
    *cursor = (struct cursor){0};
    int64_t left = s->start_step * s->groups_per_step;
    double all_ratios = 0;
    for (size_t i = 0; i < s->source_count; i++)
        all_ratios += source_serves(&s->sources[i], SOURCE_TRAIN) ? s->sources[i].ratio : 0;
    /* Each source is sure of nearly its share, so only the last few draws need replaying. */
    double sure = (double)left - 2 * (double)s->source_count;
    for (size_t i = 0; i < s->source_count; i++) {
        double share = source_serves(&s->sources[i], SOURCE_TRAIN)
                           ? sure * s->sources[i].ratio / all_ratios
                           : 0;
        cursor->drawn[i] = share > 2 ? (int64_t)share - 1 : 0;
        left -= cursor->drawn[i];
    }
    for (; left > 0; left--)
        cursor->drawn[schedule_next_source(cursor, s)]++;
    memcpy(cursor->first, cursor->drawn, sizeof cursor->first);
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        cursor->position[kind] =
            schedule_first_round(s, (enum source_kind)kind) * s->rounds[kind].size;
}

static void override(int64_t *counters, const int64_t *stored, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (stored[i] >= 0)
            counters[i] = stored[i];
}

void cursor_resume(struct cursor *cursor, const struct settings *s, const struct cursor *stored)
{
    cursor_start(cursor, s);
    override(cursor->first, stored->first, s->source_count);
    override(cursor->drawn, stored->drawn, s->source_count);
    override(cursor->skipped, stored->skipped, s->source_count);
    override(cursor->mix_start, stored->mix_start, s->source_count);
    override(cursor->position, stored->position, SOURCE_KINDS);
}

void cursor_restart_mix(struct cursor *cursor)
{
    for (size_t i = 0; i < SETTINGS_MAX_SOURCES; i++)
        cursor->mix_start[i] = served(cursor, i);
}
