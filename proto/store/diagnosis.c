#include "proto/store/diagnosis.h"

#include "proto/findings.h"

enum {
    WINDOW_ROLLOUTS = 256,
    MAX_WINDOW_STEPS = 32,
    MIN_WINDOW_STEPS = 2, /* The open one alone would hold only the quickest groups. */
};

void diagnosis_want(struct series_rows *rows, const struct settings *s,
                    const struct run_header *run, int64_t full_step)
{
    for (uint32_t i = 0; i < s->source_count; i++) {
        const struct source *source = &s->sources[i];
        if (source->retired)
            continue;
        bool is_training = source->kind == SOURCE_TRAIN;
        /* What was wrong before an amendment is no longer news. */
        int64_t first = run->kept[source->kind] + 1, last = full_step + is_training;
        if (is_training && first <= run->series_start)
            first = run->series_start + 1;
        int64_t from =
            last + 1 -
            (is_training ? MAX_WINDOW_STEPS : MIN_WINDOW_STEPS * settings_interval(s, i));
        int64_t first_end = first + MAX_WINDOW_STEPS - 1;
        if (is_training)
            series_rows_want(rows, s, i, first, first_end < from ? first_end : from - 1, 1);
        series_rows_want(rows, s, i, from > first ? from : first, last, 1);
    }
}

static bool is_enough(const struct figures *f, size_t steps)
{
    return steps == MAX_WINDOW_STEPS ||
           (steps >= MIN_WINDOW_STEPS && f->of[FIGURE_REWARD].count >= WINDOW_ROLLOUTS);
}

static void diagnose(json_t *list, const struct settings *s, const struct series_row *rows,
                     size_t count)
{
    const struct source *source = &s->sources[rows->source];
    struct figures first = {0}, recent = {0};
    size_t end = count;
    while (end && !is_enough(&recent, count - end))
        figures_add(&recent, &rows[--end].figures);
    for (size_t i = 0; i < end && !is_enough(&first, i); i++)
        figures_add(&first, &rows[i].figures);
    json_t *found =
        findings_of(&(struct symptoms){&recent, &first, s->max_async_level, s->max_off_policy_steps,
                                       source->kind == SOURCE_TRAIN});
    for (size_t i = 0; i < json_array_size(found); i++) {
        json_t *finding =
            json_pack("{ss ss}", "env", source->name, "kind", SOURCE_KIND_NAMES[source->kind]);
        json_object_update(finding, json_array_get(found, i));
        json_array_append_new(list, finding);
    }
    json_decref(found);
    figures_free(&first);
    figures_free(&recent);
}

json_t *diagnosis_make(const struct series_rows *rows, const struct settings *s)
{
    json_t *list = json_array();
    for (size_t from = 0, to = 0; from < rows->count; from = to) {
        while (to < rows->count && rows->items[to].source == rows->items[from].source)
            to++;
        diagnose(list, s, &rows->items[from], to - from);
    }
    return list;
}
