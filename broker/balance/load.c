#include "broker/balance/load.h"

#include <math.h>

#include "base/text.h"

enum figure { RUNNING, WAITING, KV_USAGE, PREEMPTIONS, TOKENS, FIGURES };

static const struct {
    const char *server, *names[FIGURES];
} NAMES[] = {
    {"vllm",
     {"num_requests_running", "num_requests_waiting", "kv_cache_usage_perc",
      "num_preemptions_total", "generation_tokens_total"}},
    {"vllm", {[KV_USAGE] = "gpu_cache_usage_perc"}},
    {"sglang",
     {"num_running_reqs", "num_queue_reqs", "token_usage", "num_retracted_requests_total",
      "generation_tokens_total"}},
    {"llamacpp", {"requests_processing", "requests_deferred", [TOKENS] = "tokens_predicted_total"}},
};

/* Some exporters turn the colon into an underscore. */
static enum figure figure_of(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        size_t prefix = strlen(NAMES[i].server) + 1;
        if (name.size <= prefix || !text_starts_with(name, NAMES[i].server))
            continue;
        for (enum figure f = 0; f < FIGURES; f++)
            if (NAMES[i].names[f] &&
                span_is(span_slice(name, prefix, name.size), NAMES[i].names[f]))
                return f;
    }
    return FIGURES;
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
    double figures[FIGURES] = {0};
    bool has[FIGURES] = {0};
    while (text.size) {
        const char *newline = memchr(text.data, '\n', text.size);
        struct span line = span_slice(text, 0, newline ? (size_t)(newline - text.data) : text.size);
        text = span_slice(text, line.size + (newline != NULL), text.size);
        size_t length = 0;
        while (length < line.size && line.data[length] != '{' && line.data[length] != ' ')
            length++;
        enum figure f = figure_of(span_slice(line, 0, length));
        double value = f == FIGURES ? NAN : value_of(span_slice(line, length, line.size));
        if (isnan(value))
            continue;
        has[f] = true;
        figures[f] = f == KV_USAGE ? fmax(figures[f], fmin(value, 1)) : figures[f] + value;
    }
    *load = (struct load){figures[RUNNING], figures[WAITING], figures[KV_USAGE],
                          figures[PREEMPTIONS], figures[TOKENS]};
    return has[RUNNING] && has[WAITING];
}
