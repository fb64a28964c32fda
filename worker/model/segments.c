#include "worker/model/segments.h"

#include <inttypes.h>

#include "worker/model/ids.h"

/* vLLM writes -9999 for a logprob that it does not have, and for minus infinity. */
static const float PLACEHOLDER_LOGPROB = -9999.0F;

/* Rounding in half precision can put a certain token a little above zero. */
static const float HIGHEST_LOGPROB = 0.01F;

static int64_t count_of(const struct buf *array)
{
    return (int64_t)ids_count(buf_span(array));
}

enum fault segments_check_sample(const struct reply *reply, struct error *why)
{
    int64_t ids = count_of(&reply->ids), logprobs = count_of(&reply->logprobs);
    if (!ids && logprobs) {
        error_set(why, ERROR_FAILED,
                  "the reply has no token ids (a router, such as sglang-router, may drop the "
                  "request for them; if so, name the servers themselves)");
        return FAULT_NO_TOKENS;
    }
    if (!ids || !logprobs) {
        error_set(why, ERROR_FAILED, "the reply has no %s", ids ? "logprobs" : "token ids");
        return FAULT_NO_TOKENS;
    }
    if (ids != logprobs) {
        error_set(why, ERROR_FAILED, "the reply has %" PRId64 " logprobs for %" PRId64 " tokens",
                  logprobs, ids);
        return FAULT_BAD_TOKENS;
    }
    /* llama.cpp leaves out the entries of tokens that end inside a character. */
    if (reply->output_tokens > ids) {
        error_set(why, ERROR_FAILED,
                  "the reply has logprobs for %" PRId64 " of its %" PRId64 " tokens", ids,
                  reply->output_tokens);
        return FAULT_BAD_TOKENS;
    }
    const float *values = (const float *)reply->logprobs.data;
    for (int64_t i = 0; i < logprobs; i++) {
        if (!(values[i] > PLACEHOLDER_LOGPROB && values[i] <= HIGHEST_LOGPROB)) {
            error_set(why, ERROR_FAILED, "the logprob of token %" PRId64 " is missing or unusable",
                      i);
            return FAULT_BAD_TOKENS;
        }
    }
    return FAULT_NONE;
}

enum fault segments_check_prompt(const struct reply *reply, struct error *why)
{
    int64_t ids = count_of(&reply->prompt_ids);
    if (!ids) {
        error_set(why, ERROR_FAILED, "the reply has no prompt token ids");
        return FAULT_NO_TOKENS;
    }
    /* These came from a second request, so hold them against what the model really read. */
    if (reply->ids_came_with_logprobs && reply->input_tokens != ids) {
        error_set(why, ERROR_FAILED,
                  "the server read %" PRId64 " prompt tokens, but its tokenizer gives %" PRId64,
                  reply->input_tokens, ids);
        return FAULT_NO_TOKENS;
    }
    return FAULT_NONE;
}

static struct segment *segment_for(struct rollout_record *record, const struct buf *prompt_ids)
{
    if (record->segment_count) {
        struct segment *open = &record->segments[record->segment_count - 1];
        if (prompt_ids->size >= open->token_ids.size &&
            memcmp(prompt_ids->data, open->token_ids.data, open->token_ids.size) == 0)
            return open;
    }
    record->segments =
        mem_resize(record->segments, record->segment_count + 1, sizeof *record->segments);
    record->segments[record->segment_count] = (struct segment){0};
    return &record->segments[record->segment_count++];
}

void segments_add(struct rollout_record *record, const struct reply *reply)
{
    struct segment *s = segment_for(record, &reply->prompt_ids);
    size_t given_bytes = reply->prompt_ids.size - s->token_ids.size;
    size_t given = given_bytes / sizeof(uint32_t), sampled = (size_t)count_of(&reply->ids);

    char *ids = buf_extend(&s->token_ids, given_bytes + reply->ids.size);
    memcpy(ids, reply->prompt_ids.data + reply->prompt_ids.size - given_bytes, given_bytes);
    memcpy(ids + given_bytes, reply->ids.data, reply->ids.size);

    char *mask = buf_extend(&s->mask, given + sampled);
    memset(mask, 0, given);
    memset(mask + given, 1, sampled);

    char *logprobs = buf_extend(&s->logprobs, given_bytes + reply->logprobs.size);
    memset(logprobs, 0, given_bytes);
    memcpy(logprobs + given_bytes, reply->logprobs.data, reply->logprobs.size);
}

size_t segments_bytes(const struct rollout_record *record)
{
    size_t bytes = 0;
    for (size_t i = 0; i < record->segment_count; i++) {
        const struct segment *s = &record->segments[i];
        bytes += s->token_ids.size + s->mask.size + s->logprobs.size;
    }
    return bytes;
}

void segments_free(struct rollout_record *record)
{
    for (size_t i = 0; i < record->segment_count; i++) {
        buf_free(&record->segments[i].token_ids);
        buf_free(&record->segments[i].mask);
        buf_free(&record->segments[i].logprobs);
    }
    free(record->segments);
}
