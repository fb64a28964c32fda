#include "base/metrics.h"

#include <inttypes.h>

void histogram_add(struct histogram *h, double value)
{
    size_t bucket = 0;
    while (bucket < h->bound_count && value > h->bounds[bucket])
        bucket++;
    h->counts[bucket]++;
    h->sum += value;
}

void metrics_describe(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP rollq_%s %s\n# TYPE rollq_%s %s\n", name, help, name, type);
}

static void add_escaped(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            buf_add_text(out, "\\");
        buf_add(out, *text == '\n' ? "n" : text, 1);
    }
}

void metrics_sample(struct buf *out, const char *name, const char *const *labels, double value)
{
    buf_printf(out, "rollq_%s", name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buf_printf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
        add_escaped(out, labels[i + 1]);
        buf_add_text(out, labels[i + 2] ? "\"" : "\"}");
    }
    buf_printf(out, " %.15g\n", value);
}

void metrics_counter(struct buf *out, const char *name, const char *help, double value)
{
    metrics_describe(out, name, "counter", help);
    metrics_sample(out, name, NULL, value);
}

void metrics_gauge(struct buf *out, const char *name, const char *help, double value)
{
    metrics_describe(out, name, "gauge", help);
    metrics_sample(out, name, NULL, value);
}

void metrics_histogram(struct buf *out, const char *name, const char *help,
                       const struct histogram *h)
{
    metrics_describe(out, name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i < h->bound_count; i++) {
        count += h->counts[i];
        buf_printf(out, "rollq_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, h->bounds[i], count);
    }
    count += h->counts[h->bound_count];
    buf_printf(out, "rollq_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    buf_printf(out, "rollq_%s_sum %.15g\nrollq_%s_count %" PRIu64 "\n", name, h->sum, name, count);
}
