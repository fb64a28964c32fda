#include "cli/eval/tally.h"

#include "cli/eval/output.h"
#include "proto/findings.h"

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
    scores_free(&t->scores);
    figures_free(&t->figures);
    estimate_free(&t->truncated);
    estimate_free(&t->seconds);
    estimate_free(&t->input_tokens);
    estimate_free(&t->output_tokens);
    free(t->examples);
    free(t->rewards);
    json_decref(t->stops);
    json_decref(t->errors);
    json_decref(t->sample);
}

static void add_field(struct estimate *e, size_t example, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_number(value))
        estimate_add(e, example, json_number_value(value));
}

static void count_text(json_t *counts, const char *text)
{
    if (!text || (!json_object_get(counts, text) && json_object_size(counts) >= MAX_COUNTED_TEXTS))
        text = "other";
    json_object_set_new(counts, text, json_integer(json_integer_at(counts, text) + 1));
}

static size_t example_of(const struct tally *t, const json_t *output)
{
    return plan_place_of(t->plan, json_object_get(output, "example_id"));
}

const char *tally_pass_metric(const struct tally *t)
{
    const char *name = env_correctness_metric(t->plan->env);
    return name ? name : "reward";
}

/* Results that vf-eval saved may know the metric by another name. */
static bool passes(const struct tally *t, const json_t *output, double reward)
{
    const char *name = env_correctness_metric(t->plan->env);
    const json_t *value = name ? json_object_get(json_object_get(output, "metrics"), name) : NULL;
    return (json_is_number(value) ? json_number_value(value) : reward) >= PASS_THRESHOLD;
}

void tally_add(struct tally *t, json_t *output)
{
    if (output_failed(output)) {
        t->failed++;
        count_text(t->errors, json_text_at(json_object_get(output, "error"), "error_chain_repr"));
        return;
    }
    size_t id = example_of(t, output);
    double reward = json_number_at(output, "reward");
    if (t->rewards)
        t->rewards[id * t->plan->rollouts_per_example + t->examples[id].scored] = reward;
    if (!t->examples[id].scored++)
        t->examples[id].first_reward = reward;
    t->examples[id].has_spread |= reward != t->examples[id].first_reward;
    t->examples[id].passed += passes(t, output, reward);
    scores_add(&t->scores, id, output);
    estimate_add(&t->truncated, id, json_is_true(json_object_get(output, "is_truncated")));
    add_field(&t->seconds, id, json_object_get(output, "timing"), "total");
    add_field(&t->input_tokens, id, json_object_get(output, "token_usage"), "input_tokens");
    add_field(&t->output_tokens, id, json_object_get(output, "token_usage"), "output_tokens");
    count_text(t->stops, json_text_at(output, "stop_condition"));
    if (!t->sample || id < example_of(t, t->sample)) {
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
        moments_add(&any, 1 - chance_all_among(e->scored - e->passed, e->scored, k));
        moments_add(&all, chance_all_among(e->passed, e->scored, k));
    }
    *rates = (struct pass_rates){any.mean, all.mean};
    return any.count > 0;
}

void tally_note_correctness(struct tally *t, size_t place, double correctness)
{
    struct example_tally *e = &t->examples[place];
    e->measured++;
    e->right += correctness == 1;
    e->wrong += correctness == 0;
}

json_t *tally_findings(const struct tally *t)
{
    struct figures f = t->figures;
    f.of[FIGURE_SIGNAL] = f.of[FIGURE_ALL_RIGHT] = f.of[FIGURE_ALL_WRONG] = (struct mean){0};
    for (size_t i = 0; i < plan_examples(t->plan); i++) {
        const struct example_tally *e = &t->examples[i];
        if (e->scored < 2)
            continue;
        figures_note(&f, FIGURE_SIGNAL, e->has_spread);
        if (e->measured < 2)
            continue;
        figures_note(&f, FIGURE_ALL_RIGHT, e->right == e->measured);
        figures_note(&f, FIGURE_ALL_WRONG, e->wrong == e->measured);
    }
    return findings_of(&(struct symptoms){.recent = &f});
}
