#include "cli/inspect/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "proto/store/diagnosis.h"
#include "proto/store/state.h"
#include "proto/store/store.h"

static json_t *describe_outcomes(const struct run_state *state)
{
    json_t *kinds = json_object();
    for (int kind = 0; kind < SOURCE_KINDS; kind++) {
        json_t *counts = json_object();
        for (int i = 0; i < OUTCOMES; i++) {
            double count =
                run_total(state->totals, "%s:%s", SOURCE_KIND_NAMES[kind], OUTCOME_NAMES[i]);
            json_object_set_new(counts, OUTCOME_NAMES[i], json_integer((json_int_t)count));
        }
        json_object_set_new(kinds, SOURCE_KIND_NAMES[kind], counts);
    }
    return kinds;
}

static json_t *describe_envs(const struct run_state *state)
{
    json_t *envs = json_array();
    for (size_t i = 0; i < state->settings->source_count; i++) {
        const struct source *source = &state->settings->sources[i];
        double rollouts = run_total(state->totals, "rollouts:%zu", i);
        double reward = run_total(state->totals, "reward:%zu", i);
        json_t *env = json_pack("{ss ss sI so? sb}", "name", source->name, "kind",
                                SOURCE_KIND_NAMES[source->kind], "rollouts", (json_int_t)rollouts,
                                "mean_reward", rollouts > 0 ? json_real(reward / rollouts) : NULL,
                                "retired", source->retired);
        int64_t counts[POOLS] = {0};
        example_scores_count(&state->scores, state->settings, i, counts);
        if (state->scores.of[i])
            json_object_set_new(env, "pools",
                                json_pack("{sI sI sI}", "easy", (json_int_t)counts[POOL_EASY],
                                          "hard", (json_int_t)counts[POOL_HARD], "in_use",
                                          (json_int_t)counts[POOL_NONE]));
        json_array_append_new(envs, env);
    }
    return envs;
}

static json_t *describe(const struct run_state *state)
{
    static const char *const COUNTERS[] = {"input_tokens", "output_tokens", "retries",
                                           "bad_token_replies"};
    const struct settings *s = state->settings;
    const struct run_header *h = &state->header;
    json_t *summary =
        json_pack("{ss ss ss ss sI sb sb sI sI sI sO}", "name", s->name, "state",
                  RUN_PHASE_NAMES[h->phase], "reason", h->reason, "model", s->model, "step",
                  (json_int_t)settings_full_step(s, h->delivered), "trainer", s->paced, "broker",
                  state->has_broker, "open_tasks", (json_int_t)state->open.count, "max_steps",
                  (json_int_t)s->max_steps, "groups_per_step", (json_int_t)s->groups_per_step,
                  "set_aside", state->set_aside);
    json_object_update_new(summary, run_header_json(h));
    if (h->version < 0)
        json_object_set_new(summary, "version", json_null());
    for (size_t i = 0; i < COUNT_OF(COUNTERS); i++)
        json_object_set_new(summary, COUNTERS[i],
                            json_integer((json_int_t)run_total(state->totals, "%s", COUNTERS[i])));
    json_object_set_new(summary, "amended_after_step",
                        s->origin.amendments ? json_integer(h->kept[SOURCE_TRAIN]) : json_null());
    json_object_set_new(summary, "outcomes", describe_outcomes(state));
    json_object_set_new(summary, "envs", describe_envs(state));
    return summary;
}

/* The outcomes count every group that was ever delivered, and the header those that remain. */
static void add_discarded(const json_t *summary, const json_t *counts, struct buf *line)
{
    int64_t count = json_integer_at(counts, "delivered") - json_integer_at(summary, "delivered");
    const char *cause = "a rewind";
    if (!json_is_null(json_object_get(summary, "amended_after_step")))
        cause =
            json_integer_at(summary, "generation") ? "a rewind or an amendment" : "an amendment";
    if (count > 0)
        buf_printf(line, "; %s discarded %" PRId64 " of the delivered", cause, count);
}

static void print_outcomes(const json_t *summary)
{
    const char *kind, *outcome;
    json_t *counts, *count;
    json_object_foreach (json_object_get(summary, "outcomes"), kind, counts) {
        struct buf line = {0};
        json_object_foreach (counts, outcome, count)
            if (json_integer_value(count))
                buf_printf(&line, "%s%" PRId64 " %s", line.size ? ", " : "",
                           (int64_t)json_integer_value(count), outcome);
        if (strcmp(kind, SOURCE_KIND_NAMES[SOURCE_TRAIN]) == 0)
            add_discarded(summary, counts, &line);
        if (line.size)
            printf("  %-8s groups: %s\n", kind, line.data);
        buf_free(&line);
    }
}

static void print_set_aside(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *const NAMES[] = {"kind", "url", "cause", "why"};
        char parts[COUNT_OF(NAMES)][512];
        for (size_t part = 0; part < COUNT_OF(NAMES); part++)
            text_copy_printable(parts[part], sizeof parts[part],
                                json_span(json_object_get(json_array_get(list, i), NAMES[part])));
        printf("  %-8s %s is set aside (%s): %s\n", parts[0], parts[1], parts[2], parts[3]);
    }
}

static void print_env(const json_t *env)
{
    const json_t *pools = json_object_get(env, "pools");
    if (json_integer_at(env, "rollouts"))
        printf("  reward   %.3f over %" PRId64 " rollouts of %s (%s%s)\n",
               json_number_at(env, "mean_reward"), json_integer_at(env, "rollouts"),
               json_text_at(env, "name"), json_text_at(env, "kind"),
               json_is_true(json_object_get(env, "retired")) ? ", before an amendment" : "");
    if (pools)
        printf("  pools    %" PRId64 " easy, %" PRId64 " hard and %" PRId64 " in use, of %s\n",
               json_integer_at(pools, "easy"), json_integer_at(pools, "hard"),
               json_integer_at(pools, "in_use"), json_text_at(env, "name"));
}

static void print_text(const json_t *summary)
{
    const char *state = json_text_at(summary, "state"), *reason = json_text_at(summary, "reason");
    bool unserved =
        strcmp(state, "running") == 0 && json_is_false(json_object_get(summary, "broker"));
    printf("Run %s: %s, step %" PRId64 " of %" PRId64 "\n", json_text_at(summary, "name"),
           unserved ? "paused (no broker)" : state, json_integer_at(summary, "step"),
           json_integer_at(summary, "max_steps"));
    if (*reason)
        printf("  reason   %s\n", reason);
    if (json_is_null(json_object_get(summary, "version")))
        printf("  policy   waiting for version %" PRId64 " to be announced\n",
               json_integer_at(summary, "step"));
    else if (json_is_true(json_object_get(summary, "trainer")))
        printf("  policy   version %" PRId64 "\n", json_integer_at(summary, "version"));
    int64_t rewinds = json_integer_at(summary, "generation");
    if (rewinds)
        printf("  rewound  %" PRId64 " time%s\n", rewinds, rewinds == 1 ? "" : "s");
    if (!json_is_null(json_object_get(summary, "amended_after_step")))
        printf("  amended  after step %" PRId64 "; `rollq audit` lists the changes\n",
               json_integer_at(summary, "amended_after_step"));
    print_set_aside(json_object_get(summary, "set_aside"));
    print_outcomes(summary);
    size_t index;
    const json_t *env;
    json_array_foreach (json_object_get(summary, "envs"), index, env)
        print_env(env);
    printf("  tokens   %" PRId64 " in, %" PRId64 " out\n", json_integer_at(summary, "input_tokens"),
           json_integer_at(summary, "output_tokens"));
    if (json_integer_at(summary, "retries") || json_integer_at(summary, "bad_token_replies"))
        printf("  retries  %" PRId64 " requests; %" PRId64
               " replies had unusable tokens or logprobs\n",
               json_integer_at(summary, "retries"), json_integer_at(summary, "bad_token_replies"));
    if (json_integer_at(summary, "lost_writes"))
        printf("  lost     %" PRId64 " writes that Redis had acknowledged\n",
               json_integer_at(summary, "lost_writes"));
    printf("  stream   %s, %.1f MB\n", store_shown_keys(json_text_at(summary, "name")).groups,
           (double)json_integer_at(summary, "stream_bytes") / 1e6);
    const json_t *finding;
    json_array_foreach (json_object_get(summary, "findings"), index, finding)
        printf("  finding  %s (%s): %s\n", json_text_at(finding, "env"),
               json_text_at(finding, "kind"), json_text_at(finding, "text"));
}

bool summary_print(struct redis *redis, const char *run, bool as_json, struct error *err)
{
    struct run_state state;
    if (!store_read_state(redis, run, &state, err))
        return false;
    struct series_rows rows = {0};
    diagnosis_want(&rows, state.settings, &state.header,
                   settings_full_step(state.settings, state.header.delivered));
    bool ok = store_read_series(redis, run, &rows, err);
    json_t *summary = describe(&state);
    json_object_set_new(summary, "findings", diagnosis_make(&rows, state.settings));
    series_rows_free(&rows);
    if (as_json)
        json_print_line(summary);
    else
        print_text(summary);
    fflush(stdout);
    json_decref(summary);
    run_state_free(&state);
    return ok;
}
