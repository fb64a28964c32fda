#include "cli/eval/report.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/eval/metadata.h"

enum { MAX_SHOWN_BYTES = 1200, MIN_NAME_WIDTH = 14 };

/* Outside text, with control characters blanked so that it cannot drive the terminal. */
static void print_line(const char *before, struct span line)
{
    char printable[MAX_SHOWN_BYTES + 1];
    text_copy_printable(printable, sizeof printable, line);
    printf("%s%s\n", line.size ? before : "", printable);
}

static void print_lines(struct span text)
{
    for (size_t at = 0, end; at < text.size; at = end + 1) {
        end = text_find(text, "\n", at);
        end = end == TEXT_NOT_FOUND ? text.size : end;
        print_line("    ", span_slice(text, at, end));
    }
}

/* A long text keeps its end as well, where the question or the answer is. */
static void print_block(struct span text)
{
    text = text_trim(text);
    if (text.size <= MAX_SHOWN_BYTES) {
        print_lines(text);
        return;
    }
    struct span head = text_cut(text, MAX_SHOWN_BYTES / 2);
    size_t tail_at = text_cut(text, text.size - MAX_SHOWN_BYTES / 2).size;
    print_lines(head);
    printf("    [... %zu bytes left out ...]\n", tail_at - head.size);
    print_lines(span_slice(text, tail_at, text.size));
}

static void print_messages(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        const json_t *calls = json_object_get(message, "tool_calls");
        print_line("  ", json_span(json_object_get(message, "role")));
        print_block(json_span(json_object_get(message, "reasoning_content")));
        print_block(json_span(json_object_get(message, "content")));
        for (size_t j = 0; j < json_array_size(calls); j++)
            print_line("    calls ", json_span(json_array_get(calls, j)));
    }
}

static void print_sample(const json_t *sample)
{
    puts("\nSample");
    print_messages(json_object_get(sample, "prompt"));
    print_messages(json_object_get(sample, "completion"));
    print_line("  expected: ", json_span(json_object_get(sample, "answer")));
    printf("  reward: %.3f\n", json_number_at(sample, "reward"));
}

static void print_estimate(const struct tally *t, int width, const char *name,
                           const struct estimate *e)
{
    struct buf rest = {0};
    estimate_write_interval(e, &rest);
    if (e->all.count < tally_scored(t))
        buf_printf(&rest, "%s(in %zu of %zu rollouts)", rest.size ? "  " : "", e->all.count,
                   tally_scored(t));
    printf("  %-*s %9.3f %9.3f%s%s\n", width, name, e->all.mean, moments_deviation(&e->all),
           rest.size ? "   " : "", buf_text(&rest));
    buf_free(&rest);
}

static void print_metrics(const struct tally *t)
{
    const struct scores *s = &t->scores;
    const char *interval = plan_examples(t->plan) > 1 ? "   95% interval" : "";
    int width = MIN_NAME_WIDTH;
    for (size_t i = 0; i < s->metric_count; i++)
        if ((int)strlen(s->metrics[i].name) > width)
            width = (int)strlen(s->metrics[i].name);
    printf("\n%-*s %9s %9s%s\n", width + 2, "Rewards", "mean", "std", interval);
    print_estimate(t, width, "reward", &s->reward);
    for (size_t i = 0; i < s->metric_count; i++)
        print_estimate(t, width, s->metrics[i].name, &s->metrics[i].values);
    printf("\n%-*s %9s %9s%s\n", width + 2, "Per rollout", "mean", "std", interval);
    print_estimate(t, width, "input tokens", &t->input_tokens);
    print_estimate(t, width, "output tokens", &t->output_tokens);
    print_estimate(t, width, "seconds", &t->seconds);
}

static void print_reward_lists(const struct tally *t)
{
    size_t rollouts = t->plan->rollouts_per_example;
    puts("\nReward by example");
    for (size_t r = 0; r < rollouts; r++) {
        printf("  r%-2zu", r + 1);
        for (size_t id = 0; id < plan_examples(t->plan); id++) {
            if (r < t->examples[id].scored)
                printf(" %4.2f", t->rewards[id * rollouts + r]);
            else
                printf("    -");
        }
        putchar('\n');
    }
}

static void print_pass_rates(const struct tally *t)
{
    printf("\nPassing (%s >= %g)\n", tally_pass_metric(t), PASS_THRESHOLD);
    struct pass_rates rates;
    for (size_t k = 1; tally_pass_rates(t, k, &rates); k *= 2)
        printf("  pass@%-3zu %.3f    pass^%-3zu %.3f\n", k, rates.any, k, rates.all);
}

static void print_counts(json_t *counts)
{
    const char *text;
    json_t *count;
    json_object_foreach (counts, text, count) {
        printf("  %7" JSON_INTEGER_FORMAT "  ", json_integer_value(count));
        print_line("", span_of(text));
    }
}

static void print_outcomes(const struct tally *t, double seconds)
{
    double scored = (double)tally_scored(t);
    printf("\nScored:    %zu of %zu rollouts in %.1f s\n", tally_scored(t), plan_rollouts(t->plan),
           seconds);
    /* Without tools there is one turn, so verifiers calls every end "max_turns_reached". */
    if (env_tools(t->plan->env))
        print_counts(t->stops);
    printf("Truncated: %.0f (%.1f%%)\n", t->truncated.all.mean * scored,
           100 * t->truncated.all.mean);
    printf("Tokens:    %.0f in, %.0f out\n",
           t->input_tokens.all.mean * (double)t->input_tokens.all.count,
           t->output_tokens.all.mean * (double)t->output_tokens.all.count);
    printf("Errors:    %zu%s\n", t->failed, t->failed ? " (in none of the figures above)" : "");
    print_counts(t->errors);
}

void report_print(const struct tally *t, double seconds)
{
    const struct plan *plan = t->plan;
    printf("Environment: %s\n", env_name(plan->env));
    print_line("Model:       ", span_of(plan->model));
    print_line("Server:      ", span_of(plan->base_url));
    printf("Examples:    %zu\nRollouts:    %zu per example\n", plan_examples(plan),
           plan->rollouts_per_example);
    if (t->sample) {
        print_sample(t->sample);
        if (t->rewards)
            print_reward_lists(t);
        print_metrics(t);
        print_pass_rates(t);
    }
    print_outcomes(t, seconds);
    json_t *findings = tally_findings(t);
    for (size_t i = 0; i < json_array_size(findings); i++)
        printf("Finding:   %s\n", json_text_at(json_array_get(findings, i), "text"));
    json_decref(findings);
}

void report_print_json(const struct tally *t, double seconds, const char *folder)
{
    json_t *report = metadata_describe(t, seconds), *metrics = json_object();
    for (size_t i = 0; i < t->scores.metric_count; i++)
        json_object_set_new(metrics, t->scores.metrics[i].name,
                            estimate_to_json(&t->scores.metrics[i].values));
    json_object_update_new(
        report,
        json_pack("{so so so so so so sI sI sO sO so?}", "reward",
                  estimate_to_json(&t->scores.reward), "metrics", metrics, "truncated",
                  estimate_to_json(&t->truncated), "input_tokens",
                  estimate_to_json(&t->input_tokens), "output_tokens",
                  estimate_to_json(&t->output_tokens), "seconds", estimate_to_json(&t->seconds),
                  "scored", (json_int_t)tally_scored(t), "failed", (json_int_t)t->failed, "stops",
                  t->stops, "errors", t->errors, "saved", folder ? json_string(folder) : NULL));
    json_object_set_new(report, "findings", tally_findings(t));
    json_print_line(report);
    json_decref(report);
}
