#include "cli/eval/estimate.h"

#include <math.h>

#include "base/buf.h"

/* Welford's method. */
void moments_add(struct moments *m, double value)
{
    double distance = value - m->mean;
    m->mean += distance / (double)++m->count;
    m->squares += distance * (value - m->mean);
}

double moments_deviation(const struct moments *m)
{
    return m->count ? sqrt(m->squares / (double)m->count) : 0;
}

void estimate_add(struct estimate *e, size_t example, double value)
{
    if (example >= e->capacity) {
        size_t capacity = 2 * example + 1;
        e->examples = mem_resize(e->examples, capacity, sizeof *e->examples);
        memset(e->examples + e->capacity, 0, (capacity - e->capacity) * sizeof *e->examples);
        e->capacity = capacity;
    }
    moments_add(&e->all, value);
    e->examples[example].sum += value;
    e->examples[example].count++;
}

void estimate_free(struct estimate *e)
{
    free(e->examples);
    *e = (struct estimate){0};
}

bool estimate_mean_of(const struct estimate *e, size_t example, double *mean)
{
    if (example >= e->capacity || !e->examples[example].count)
        return false;
    *mean = e->examples[example].sum / (double)e->examples[example].count;
    return true;
}

/* Student's t at 97.5%. Beyond the table, its expansion about the normal is right to 0.002. */
static double t_quantile(size_t freedom)
{
    static const double FEW[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    if (freedom <= COUNT_OF(FEW))
        return FEW[freedom - 1];
    double n = (double)freedom;
    return 1.959964 + (2.372271 + (2.822499 + 2.555850 / n) / n) / n;
}

bool estimate_interval(const struct estimate *e, struct interval *interval)
{
    size_t examples = 0;
    double squares = 0;
    for (const struct example_sum *x = e->examples; x && x < e->examples + e->capacity; x++) {
        double residual = x->sum - (double)x->count * e->all.mean;
        examples += x->count > 0;
        squares += residual * residual;
    }
    if (examples < 2)
        return false;
    double error = sqrt(squares * (double)examples / (double)(examples - 1)) / (double)e->all.count;
    double reach = t_quantile(examples - 1) * error;
    *interval = (struct interval){e->all.mean - reach, e->all.mean + reach};
    return isfinite(reach);
}
