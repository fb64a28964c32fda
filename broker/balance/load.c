#include "broker/balance/load.h"

#include <math.h>

#include "base/text.h"
#include "proto/dialect_table.h"

/* Some exporters turn the colon into an underscore. */
static enum load_figure figure_of(struct span name)
{
    for (size_t i = 0; DIALECTS[i]; i++) {
        const char *prefix = DIALECTS[i]->metric_prefix;
        if (!prefix || name.size <= strlen(prefix) || !text_starts_with(name, prefix))
            continue;
        struct span rest = span_slice(name, strlen(prefix) + 1, name.size);
        for (const struct load_metric *metric = DIALECTS[i]->metrics; metric->name; metric++)
            if (span_is(rest, metric->name))
                return metric->figure;
    }
    return LOAD_FIGURES;
}

/* NAN unless it is a number from 0 up. A timestamp may follow it. */
static double value_of(struct span after_name)
{
    size_t labels_end = text_find_last(after_name, "}");
    char *text = span_dup(
        span_slice(after_name, labels_end == TEXT_NOT_FOUND ? 0 : labels_end + 1, after_name.size));
    char *end;
    double value = strtod(text, &end);
    bool ok = end != text && value >= 0 && value < 0x1p63;
    free(text);
    return ok ? value : NAN;
}

bool load_parse(struct load *load, struct span text)
{
    double figures[LOAD_FIGURES] = {0};
    bool has[LOAD_FIGURES] = {0};
    while (text.size) {
        const char *newline = memchr(text.data, '\n', text.size);
        struct span line = span_slice(text, 0, newline ? (size_t)(newline - text.data) : text.size);
        text = span_slice(text, line.size + (newline != NULL), text.size);
        size_t length = 0;
        while (length < line.size && line.data[length] != '{' && line.data[length] != ' ')
            length++;
        enum load_figure f = figure_of(span_slice(line, 0, length));
        double value = f == LOAD_FIGURES ? NAN : value_of(span_slice(line, length, line.size));
        if (isnan(value))
            continue;
        has[f] = true;
        figures[f] = f == LOAD_KV_USAGE ? fmax(figures[f], fmin(value, 1)) : figures[f] + value;
    }
    *load = (struct load){figures[LOAD_RUNNING], figures[LOAD_WAITING], figures[LOAD_KV_USAGE],
                          figures[LOAD_PREEMPTIONS], figures[LOAD_TOKENS]};
    return has[LOAD_RUNNING] && has[LOAD_WAITING];
}
