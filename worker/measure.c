#include "worker/measure.h"

#include "base/rng.h"
#include "base/text.h"
#include "worker/advantage.h"

enum { HASHED_END_BYTES = 48 };

/* Its length and both ends tell texts apart well enough, however long they are. */
static uint64_t hash_of(struct span text)
{
    uint64_t hash = text.size;
    for (size_t i = 0; i < text.size && i < HASHED_END_BYTES; i++)
        hash =
            hash * 1000003 + (uint8_t)text.data[i] * 257U + (uint8_t)text.data[text.size - 1 - i];
    return text.size ? rng_mix(hash) | 1 : 0;
}

/* rollq's own tools give the first two forms. The last is the custom elsewhere. */
static bool is_error(struct span result)
{
    return text_starts_with(result, "{\"error\"") || span_is(result, "The tool failed.") ||
           text_equal_any_case(text_cut(result, strlen("error")), span_of("error"));
}

/* An unmasked token's is 0. Four sums, since one would wait for each addition. */
static double sum_logprobs(const struct segment *s)
{
    const float *values = (const float *)s->logprobs.data;
    size_t count = s->logprobs.size / sizeof *values, i = 0;
    double sums[4] = {0};
    for (; i + COUNT_OF(sums) <= count; i += COUNT_OF(sums))
        for (size_t lane = 0; lane < COUNT_OF(sums); lane++)
            sums[lane] += values[i + lane];
    for (; i < count; i++)
        sums[0] += values[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static bool is_parsed(const struct score *score)
{
    return score->has_answer && !score->lacks_box;
}

/* Returns the last reply. */
static struct span measure_rollout(struct figures *f, const struct rollout *r, uint64_t max_tokens)
{
    const struct rollout_record *record = &r->record;
    const struct score *score = &r->episode.score;
    struct span reply = span_of("");
    double turns = 0;
    for (size_t i = 0; i < record->completion.count; i++) {
        const struct message *m = &record->completion.messages[i];
        turns += m->role == CHAT_ASSISTANT;
        reply = m->role == CHAT_ASSISTANT ? buf_span(&m->content) : reply;
        if (m->role == CHAT_TOOL)
            figures_note(f, FIGURE_TOOL_ERRORS, is_error(buf_span(&m->content)));
    }
    bool is_truncated = stop_is_truncation(record->stop);
    figures_note(f, FIGURE_REWARD, record->reward);
    figures_note(f, FIGURE_CORRECTNESS, score->correctness);
    figures_note(f, FIGURE_TRUNCATED, is_truncated);
    bool is_unanswered = !is_parsed(score) && !is_truncated && score->correctness <= 0;
    figures_note(f, FIGURE_UNPARSED, is_unanswered && record->stop != STOP_MAX_TURNS);
    figures_note(f, FIGURE_OUT_OF_TURNS, is_unanswered && record->stop == STOP_MAX_TURNS);
    figures_note(f, FIGURE_TURNS, turns);
    figures_note(f, FIGURE_INPUT_TOKENS, (double)record->input_tokens);
    figures_note(f, FIGURE_OUTPUT_TOKENS, (double)record->output_tokens);
    if (max_tokens && turns)
        figures_note(f, FIGURE_LENGTH_SHARE,
                     (double)record->output_tokens / turns / (double)max_tokens);
    for (size_t i = 0; i < record->segment_count; i++)
        f->of[FIGURE_LOGPROB].sum += sum_logprobs(&record->segments[i]);
    f->of[FIGURE_LOGPROB].count += record->segment_count ? (double)record->output_tokens : 0;
    for (size_t i = 0; i < record->metric_count; i++)
        figures_add_metric(f, span_of(record->metrics[i].name),
                           (struct mean){record->metrics[i].value, 1});
    return reply;
}

/* Where the gold answers agree, the same answer is no fault. */
static void compare(struct figures *f, const struct last_said *last, const struct last_said *now)
{
    if (last->question == now->question || (now->gold && last->gold == now->gold))
        return;
    for (size_t i = 0; i < MEASURE_MAX_COMPARED; i++) {
        if (now->gold && last->answers[i] && now->answers[i])
            figures_note(f, FIGURE_SAME_ANSWER, last->answers[i] == now->answers[i]);
        if (last->replies[i] && now->replies[i])
            figures_note(f, FIGURE_SAME_REPLY, last->replies[i] == now->replies[i]);
    }
}

void measure_group(struct figures *f, const struct group_result *group, uint64_t example,
                   struct last_said *last)
{
    uint64_t max_tokens = request_closing_of(group->job->sampling).limit;
    struct last_said now = {.question = example + 1,
                            .gold =
                                hash_of(json_span(json_object_get(group->job->example, "answer")))};
    bool has_signal = false;
    for (size_t i = 0; i < group->count; i++) {
        const struct rollout *r = group->rollouts[i];
        struct span reply = measure_rollout(f, r, max_tokens);
        has_signal |= !advantage_are_equal(r->record.reward, group->rollouts[0]->record.reward);
        if (i < MEASURE_MAX_COMPARED) {
            now.replies[i] = hash_of(reply);
            now.answers[i] =
                is_parsed(&r->episode.score) ? hash_of(buf_span(&r->episode.score.parsed)) : 0;
        }
    }
    compare(f, last, &now);
    *last = now;
    if (group->count < 2)
        return;
    enum ending ending = advantage_uniformity(group->rollouts, group->count);
    figures_note(f, FIGURE_SIGNAL, has_signal);
    figures_note(f, FIGURE_ALL_RIGHT, ending == ENDING_ALL_RIGHT);
    figures_note(f, FIGURE_ALL_WRONG,
                 ending == ENDING_ALL_WRONG || ending == ENDING_ALL_UNPARSABLE);
}
