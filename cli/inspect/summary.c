#include "cli/inspect/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/inspect/run_state.h"
#include "proto/store/ledger.h"

static double total(const struct run_state *state, const char *prefix, const char *name)
{
    char *field = mem_printf("%s%s", prefix, name);
    double value = strtod(resp_text(resp_field(run_state_part(state, RUN_TOTALS), field)), NULL);
    free(field);
    return value;
}

static json_t *count_of(const struct run_state *state, const char *prefix, const char *name)
{
    return json_integer((json_int_t)total(state, prefix, name));
}

static json_t *describe_outcomes(const struct run_state *state)
{
    json_t *kinds = json_object();
    for (int kind = 0; kind < SOURCE_KINDS; kind++) {
        char *prefix = mem_printf("%s:", SOURCE_KIND_NAMES[kind]);
        json_t *counts = json_object();
        for (int outcome = 0; outcome < OUTCOMES; outcome++)
            json_object_set_new(counts, OUTCOME_NAMES[outcome],
                                count_of(state, prefix, OUTCOME_NAMES[outcome]));
        json_object_set_new(kinds, SOURCE_KIND_NAMES[kind], counts);
        free(prefix);
    }
    return kinds;
}

static json_t *describe_envs(const struct run_state *state)
{
    json_t *envs = json_array();
    for (size_t i = 0; i < state->settings->source_count; i++) {
        const struct source *source = &state->settings->sources[i];
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        double rollouts = total(state, "rollouts:", index);
        json_array_append_new(
            envs,
            json_pack("{ss ss sI so?}", "name", source->name, "kind",
                      SOURCE_KIND_NAMES[source->kind], "rollouts", (json_int_t)rollouts,
                      "mean_reward",
                      rollouts > 0 ? json_real(total(state, "reward:", index) / rollouts) : NULL));
    }
    return envs;
}

static json_t *describe(const struct run_state *state)
{
    static const char *const NUMBERS[] = {"generation", "max_steps", "groups_per_step",
                                          "delivered",  "trimmed",   "stream_bytes",
                                          "lost_writes"};
    static const char *const COUNTERS[] = {"input_tokens", "output_tokens", "retries",
                                           "bad_token_replies"};
    const struct settings *s = state->settings;
    int64_t version = run_state_number(state, "version");
    json_t *summary = json_pack(
        "{ss ss ss ss sI so? sb sb sI}", "name", s->name, "state", run_state_text(state, "state"),
        "reason", run_state_text(state, "reason"), "model", s->model, "step",
        (json_int_t)settings_full_step(s, run_state_number(state, "delivered")), "version",
        version < 0 ? NULL : json_integer(version), "trainer", s->paced, "broker",
        (int)resp_int(run_state_part(state, RUN_HAS_BROKER), 0), "open_tasks",
        (json_int_t)resp_count(run_state_part(state, RUN_OPEN_TASKS)) / 2);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        json_object_set_new(summary, NUMBERS[i], json_integer(run_state_number(state, NUMBERS[i])));
    for (size_t i = 0; i < COUNT_OF(COUNTERS); i++)
        json_object_set_new(summary, COUNTERS[i], count_of(state, "", COUNTERS[i]));
    json_object_set_new(summary, "outcomes", describe_outcomes(state));
    json_object_set_new(summary, "envs", describe_envs(state));
    return summary;
}

static int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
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
        if (line.size)
            printf("  %-8s groups: %s\n", kind, line.data);
        buf_free(&line);
    }
}

static void print_text(const json_t *summary)
{
    const char *state = json_text_at(summary, "state"), *reason = json_text_at(summary, "reason");
    bool unserved =
        strcmp(state, "running") == 0 && json_is_false(json_object_get(summary, "broker"));
    printf("Run %s: %s, step %" PRId64 " of %" PRId64 "\n", json_text_at(summary, "name"),
           unserved ? "paused (no broker)" : state, number_at(summary, "step"),
           number_at(summary, "max_steps"));
    if (*reason)
        printf("  reason   %s\n", reason);
    if (json_is_null(json_object_get(summary, "version")))
        printf("  policy   waiting for version %" PRId64 " to be announced\n",
               number_at(summary, "step"));
    else if (json_is_true(json_object_get(summary, "trainer")))
        printf("  policy   version %" PRId64 ", generation %" PRId64 "\n",
               number_at(summary, "version"), number_at(summary, "generation"));
    print_outcomes(summary);
    size_t index;
    json_t *env;
    json_array_foreach (json_object_get(summary, "envs"), index, env)
        if (number_at(env, "rollouts"))
            printf("  reward   %.3f over %" PRId64 " rollouts of %s (%s)\n",
                   json_number_value(json_object_get(env, "mean_reward")),
                   number_at(env, "rollouts"), json_text_at(env, "name"),
                   json_text_at(env, "kind"));
    printf("  tokens   %" PRId64 " in, %" PRId64 " out\n", number_at(summary, "input_tokens"),
           number_at(summary, "output_tokens"));
    if (number_at(summary, "retries") || number_at(summary, "bad_token_replies"))
        printf("  retries  %" PRId64 " requests; %" PRId64
               " replies had unusable tokens or logprobs\n",
               number_at(summary, "retries"), number_at(summary, "bad_token_replies"));
    if (number_at(summary, "lost_writes"))
        printf("  lost     %" PRId64 " writes that Redis had acknowledged\n",
               number_at(summary, "lost_writes"));
    printf("  stream   %s, %.1f MB\n", store_key(json_text_at(summary, "name"), "groups").text,
           (double)number_at(summary, "stream_bytes") / 1e6);
}

bool summary_print(struct redis *redis, const char *run, bool as_json, struct error *err)
{
    struct run_state state;
    if (!run_state_read(&state, redis, run, err))
        return false;
    json_t *summary = describe(&state);
    if (as_json)
        json_print_line(summary);
    else
        print_text(summary);
    fflush(stdout);
    json_decref(summary);
    run_state_free(&state);
    return true;
}
