#include "cli/eval/scores.h"

const struct estimate *scores_metric(const struct scores *s, const char *name)
{
    for (size_t i = 0; i < s->metric_count; i++)
        if (strcmp(s->metrics[i].name, name) == 0)
            return &s->metrics[i].values;
    return NULL;
}

void scores_add(struct scores *s, size_t example, json_t *output)
{
    estimate_add(&s->reward, example, json_number_at(output, "reward"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(output, "metrics"), name, value) {
        size_t i = 0;
        while (i < s->metric_count && strcmp(s->metrics[i].name, name) != 0)
            i++;
        if (i == ENV_MAX_METRICS || !json_is_number(value))
            continue;
        if (i == s->metric_count)
            s->metrics[s->metric_count++].name = mem_strdup(name);
        estimate_add(&s->metrics[i].values, example, json_number_value(value));
    }
}

void scores_free(struct scores *s)
{
    estimate_free(&s->reward);
    for (size_t i = 0; i < s->metric_count; i++) {
        free(s->metrics[i].name);
        estimate_free(&s->metrics[i].values);
    }
}

json_t *estimate_to_json(const struct estimate *e)
{
    struct interval i;
    bool has_any = e->all.count;
    return json_pack("{so? so? sI so?}", "mean", has_any ? json_real(e->all.mean) : NULL, "std",
                     has_any ? json_real(moments_deviation(&e->all)) : NULL, "count",
                     (json_int_t)e->all.count, "ci95",
                     estimate_interval(e, &i) ? json_pack("[ff]", i.low, i.high) : NULL);
}

void estimate_write_interval(const struct estimate *e, struct buf *out)
{
    struct interval i;
    if (estimate_interval(e, &i))
        buf_printf(out, "%.3f to %.3f", i.low, i.high);
}
