#include "broker/monitor/series.h"

#include <stdbool.h>
#include <string.h>

#include "base/mem.h"

static bool share_a_point(const struct series *s, int64_t a, int64_t b)
{
    return a >> s->halvings == b >> s->halvings;
}

static void merge(struct series_point *into, const struct series_point *other)
{
    into->first_step = other->first_step < into->first_step ? other->first_step : into->first_step;
    into->last_step = other->last_step > into->last_step ? other->last_step : into->last_step;
    into->sum += other->sum;
    into->count += other->count;
}

static void halve(struct series *s)
{
    s->halvings++;
    size_t kept = 1;
    for (size_t i = 1; i < s->count; i++) {
        if (share_a_point(s, s->points[kept - 1].first_step, s->points[i].first_step))
            merge(&s->points[kept - 1], &s->points[i]);
        else
            s->points[kept++] = s->points[i];
    }
    s->count = kept;
}

void series_add(struct series *s, int64_t step, double sum, uint64_t count)
{
    struct series_point point = {step, step, sum, count};
    size_t at = s->count;
    while (at && s->points[at - 1].first_step >> s->halvings > step >> s->halvings)
        at--;
    if (at && share_a_point(s, s->points[at - 1].first_step, step)) {
        merge(&s->points[at - 1], &point);
        return;
    }
    s->points = mem_grow(s->points, s->count, &s->capacity, sizeof point);
    memmove(&s->points[at + 1], &s->points[at], (s->count++ - at) * sizeof point);
    s->points[at] = point;
    while (s->count > s->limit)
        halve(s);
}

void series_cut(struct series *s, int64_t step)
{
    while (s->count && s->points[s->count - 1].last_step > step)
        s->count--;
    if (!s->count)
        s->halvings = 0;
}

void series_free(struct series *s)
{
    free(s->points);
}
