#include "worker/result.h"

#include <stdio.h>

#include "base/net/loop.h"
#include "base/text.h"
#include "worker/advantage.h"

enum { RETRIES, BAD_TOKEN_REPLIES, INPUT_TOKENS, OUTPUT_TOKENS, ROLLOUTS, REWARD };
enum { MAX_FAILURE_BYTES = 4 << 20, MAX_FILTERED_BYTES = 1 << 20, FILTERED_SAMPLE_MS = 1000 };

static void encode(struct commit *commit, const struct settings *s,
                   const struct group_result *group)
{
    const struct source *source = &s->sources[commit->source];
    const struct rollout_record **records = mem_new(group->count, sizeof(struct rollout_record *));
    struct group_record record = {
        .seq = commit->seq,
        .env = source->name,
        .example = commit->example,
        .content = group->job->example,
        .sampling = source->sampling,
        .model = group->model,
        .logprob_mode = s->logprob_mode,
        .with_segments = source->kind == SOURCE_TRAIN && commit->ending == ENDING_DELIVERED,
        .is_unscored = group->outcome != GROUP_SCORED,
        .rollouts = records,
    };
    for (size_t i = 0; i < group->count; i++)
        if (!record.is_unscored || group->rollouts[i]->record.completion.count)
            records[record.rollout_count++] = &group->rollouts[i]->record;
    if (record.rollout_count)
        record_encode(&commit->group, &record);
    size_t most = record.is_unscored ? MAX_FAILURE_BYTES : MAX_FILTERED_BYTES;
    if (commit->ending != ENDING_DELIVERED && commit->group.size > most)
        buf_free(&commit->group);
    free(records);
}

static void measure(struct result *result, const struct group_result *group, struct last_said *said)
{
    struct figures figures = {0};
    measure_group(&figures, group, result->commit.example, said);
    figures_pack(&figures, &result->figures);
    figures_free(&figures);
    for (size_t i = 0; i < group->count; i++) {
        const char *stop = STOP_NAMES[group->rollouts[i]->record.stop];
        if (!text_count(buf_span(&result->stops), stop))
            buf_printf(&result->stops, "%s%s", result->stops.size ? " " : "", stop);
    }
}

static void fill_scored(struct result *result, const struct settings *s,
                        const struct group_result *group, struct result_memory *memory)
{
    struct commit *commit = &result->commit;
    struct counter *counters = commit->counters;
    for (size_t i = 0; i < group->count; i++) {
        const struct rollout_record *record = &group->rollouts[i]->record;
        buf_add_text(&result->rewards, i ? "," : "");
        json_write_real(&result->rewards, record->reward);
        counters[INPUT_TOKENS].amount += (double)record->input_tokens;
        counters[OUTPUT_TOKENS].amount += (double)record->output_tokens;
        counters[REWARD].amount += record->reward;
        counters[ROLLOUTS].amount++;
    }
    commit->ending = ENDING_DELIVERED;
    if (s->filter_groups && s->sources[commit->source].kind == SOURCE_TRAIN)
        commit->ending = advantage_uniformity(group->rollouts, group->count);
    commit->reason = ending_words(commit->ending);
    measure(result, group, &memory->said);
    if (commit->ending != ENDING_DELIVERED) {
        if (clock_ms() < memory->next_sample_ms)
            return;
        memory->next_sample_ms = clock_ms() + FILTERED_SAMPLE_MS;
    }
    advantage_assign(group->rollouts, group->count, s->scale_advantages);
    encode(commit, s, group);
}

void result_fill(struct result *result, const struct settings *s, const struct group_result *group,
                 struct result_memory *memory)
{
    struct commit *commit = &result->commit;
    snprintf(result->rollout_counter, sizeof result->rollout_counter, "rollouts:%u",
             commit->source);
    snprintf(result->reward_counter, sizeof result->reward_counter, "reward:%u", commit->source);
    struct counter *counters = commit->counters;
    counters[RETRIES] = (struct counter){"retries", (double)group->effort.retries};
    counters[BAD_TOKEN_REPLIES] =
        (struct counter){"bad_token_replies", (double)group->effort.bad_token_replies};
    counters[INPUT_TOKENS].name = "input_tokens";
    counters[OUTPUT_TOKENS].name = "output_tokens";
    counters[ROLLOUTS].name = result->rollout_counter;
    counters[REWARD].name = result->reward_counter;
    commit->version = group->version;

    buf_add_text(&result->rewards, "[");
    switch (group->outcome) {
    case GROUP_SCORED:
        fill_scored(result, s, group, memory);
        break;
    case GROUP_TOO_LONG:
        buf_printf(&result->reason, "%s: %s", ending_words(ENDING_TOO_LONG), group->reason);
        commit->ending = ENDING_TOO_LONG;
        commit->reason = result->reason.data;
        break;
    case GROUP_HOPELESS:
        commit->ending = ENDING_FAILED;
        commit->reason = group->reason;
        break;
    case GROUP_LOST:
    case GROUP_ERROR:
    case GROUP_FATAL:
        /* What stops the whole run is not the example's fault, and costs it no attempt. */
        commit->ending = group->outcome == GROUP_FATAL ? ENDING_CANCELLED : ENDING_ERROR;
        commit->reason = group->reason;
        break;
    }
    if (group->outcome == GROUP_ERROR || group->outcome == GROUP_HOPELESS)
        encode(commit, s, group);
    buf_add_text(&result->rewards, "]");
    commit->rewards = buf_span(&result->rewards);
    commit->stops = buf_span(&result->stops);
    commit->figures = buf_span(&result->figures);
}

void result_free(struct result *result)
{
    buf_free(&result->commit.group);
    buf_free(&result->rewards);
    buf_free(&result->reason);
    buf_free(&result->stops);
    buf_free(&result->figures);
}
