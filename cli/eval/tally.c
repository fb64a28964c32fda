#include "cli/eval/tally.h"

#include <math.h>

#include "cli/eval/output.h"

enum { MAX_LISTED_EXAMPLES = 20, MAX_LISTED_ROLLOUTS = 16, MAX_COUNTED_TEXTS = 8 };

void tally_init(struct tally *t, const struct plan *plan)
{
    bool listed = plan_examples(plan) <= MAX_LISTED_EXAMPLES &&
                  plan->rollouts_per_example <= MAX_LISTED_ROLLOUTS;
    *t = (struct tally){
        .plan = plan,
        .examples = mem_new(plan_examples(plan), sizeof *t->examples),
        .rewards = listed ? mem_new(plan_rollouts(plan), sizeof *t->rewards) : NULL,
        .stops = json_object(),
        .errors = json_object(),
    };
}

void tally_free(struct tally *t)
{
    for (size_t i = 0; i < t->metric_count; i++)
        free(t->metrics[i].name);
    free(t->examples);
    free(t->rewards);
    json_decref(t->stops);
    json_decref(t->errors);
    json_decref(t->sample);
}

/* Welford's method. */
static void observe(struct moments *m, double value)
{
    double distance = value - m->mean;
    m->mean += distance / (double)++m->count;
    m->squares += distance * (value - m->mean);
}

static void observe_field(struct moments *m, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_number(value))
        observe(m, json_number_value(value));
}

double moments_deviation(const struct moments *m)
{
    return m->count ? sqrt(m->squares / (double)m->count) : 0;
}

static void count_text(json_t *counts, const char *text)
{
    if (!text || (!json_object_get(counts, text) && json_object_size(counts) >= MAX_COUNTED_TEXTS))
        text = "other";
    json_object_set_new(counts, text,
                        json_integer(json_integer_value(json_object_get(counts, text)) + 1));
}

static void observe_metrics(struct tally *t, json_t *metrics)
{
    const char *name;
    json_t *value;
    json_object_foreach (metrics, name, value) {
        size_t i = 0;
        while (i < t->metric_count && strcmp(t->metrics[i].name, name) != 0)
            i++;
        if (i == ENV_MAX_METRICS)
            continue;
        if (i == t->metric_count)
            t->metrics[t->metric_count++].name = mem_strdup(name);
        observe(&t->metrics[i].values, json_number_value(value));
    }
}

static size_t example_of(const json_t *output)
{
    return (size_t)json_integer_value(json_object_get(output, "example_id"));
}

void tally_add(struct tally *t, json_t *output)
{
    if (output_failed(output)) {
        t->failed++;
        count_text(t->errors, json_text_at(json_object_get(output, "error"), "error_chain_repr"));
        return;
    }
    size_t id = example_of(output);
    double reward = json_number_value(json_object_get(output, "reward"));
    if (t->rewards)
        t->rewards[id * t->plan->rollouts_per_example + t->examples[id].scored] = reward;
    t->examples[id].scored++;
    t->examples[id].passed += reward >= PASS_THRESHOLD;
    observe(&t->reward, reward);
    observe(&t->truncated, json_is_true(json_object_get(output, "is_truncated")));
    observe_field(&t->seconds, json_object_get(output, "timing"), "total");
    observe_field(&t->input_tokens, json_object_get(output, "token_usage"), "input_tokens");
    observe_field(&t->output_tokens, json_object_get(output, "token_usage"), "output_tokens");
    observe_metrics(t, json_object_get(output, "metrics"));
    count_text(t->stops, json_text_at(output, "stop_condition"));
    if (!t->sample || id < example_of(t->sample)) {
        json_decref(t->sample);
        t->sample = json_incref(output);
    }
}

/* The chance that `k` drawn from `total` are all among `some`: C(some, k) / C(total, k). */
static double chance_all_among(size_t some, size_t total, size_t k)
{
    if (some < k)
        return 0;
    double chance = 1;
    for (size_t i = 0; i < k; i++)
        chance *= (double)(some - i) / (double)(total - i);
    return chance;
}

bool tally_pass_rates(const struct tally *t, size_t k, struct pass_rates *rates)
{
    struct moments any = {0}, all = {0};
    for (size_t i = 0; i < plan_examples(t->plan); i++) {
        const struct example_tally *e = &t->examples[i];
        if (e->scored < k)
            continue;
        observe(&any, 1 - chance_all_among(e->scored - e->passed, e->scored, k));
        observe(&all, chance_all_among(e->passed, e->scored, k));
    }
    *rates = (struct pass_rates){any.mean, all.mean};
    return any.count > 0;
}
