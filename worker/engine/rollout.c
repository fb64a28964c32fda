#include "worker/engine/rollout.h"

#include <assert.h>
#include <math.h>

#include "worker/model/prompt_ids.h"

void rollout_start(struct rollout *r, const struct job *job, struct span opening)
{
    *r = (struct rollout){.need = NEED_MODEL, .job = job, .opening = opening};
}

/* Most rollouts never need a request of their own. */
static struct request *own_request(struct rollout *r)
{
    if (!r->request.text.data)
        request_start(&r->request, r->opening);
    return &r->request;
}

void rollout_free(struct rollout *r)
{
    env_exchange_reset(&r->exchange);
    transcript_free(&r->record.completion);
    segments_free(&r->record);
    buf_free(&r->score.parsed);
    buf_free(&r->request.text);
    buf_free(&r->tokenize_body);
    reply_free(&r->reply);
}

struct span rollout_body(struct rollout *r, const char *model, const char *cache_salt)
{
    if (r->need == NEED_TOKENIZE)
        return buf_span(&r->tokenize_body);
    return request_finish(own_request(r), model, cache_salt);
}

/* Returns whether the environment is done; otherwise the need has changed. */
static bool settle(struct rollout *r, enum env_status status)
{
    r->exchange.reply = NULL;
    switch (status) {
    case ENV_DONE:
        env_exchange_reset(&r->exchange);
        return true;
    case ENV_CALL:
        r->need = NEED_REMOTE;
        return false;
    case ENV_FAILED:
        r->need = NEED_TO_FAIL;
        return false;
    }
    abort();
}

static void score(struct rollout *r, struct error *why)
{
    const struct job *job = r->job;
    if (!settle(r, env_score(job->env, job->example, &r->record.completion, &r->exchange, &r->score,
                             why)))
        return;
    bool overridden = job->truncation_reward && stop_is_truncation(r->record.stop);
    r->record.reward = overridden ? json_number_value(job->truncation_reward) : r->score.reward;
    r->record.metrics = r->score.metrics;
    r->record.metric_count = r->score.metric_count;
    r->need = isfinite(r->record.reward) ? NEED_NOTHING : NEED_TO_FAIL;
    if (r->need == NEED_TO_FAIL)
        error_set(why, ERROR_FAILED, "the reward is not a finite number");
}

static void stop(struct rollout *r, enum stop reason, struct error *why)
{
    r->record.stop = reason;
    r->scoring = true;
    buf_free(&r->request.text);
    score(r, why);
}

static void run_tools(struct rollout *r, struct error *why)
{
    struct transcript *t = &r->record.completion;
    for (; r->next_call < t->messages[r->caller].call_count; r->next_call++) {
        const struct tool_call *call = &t->messages[r->caller].calls[r->next_call];
        struct buf result = {0};
        if (r->next_call >= ROLLOUT_MAX_CALLS_PER_TURN) {
            buf_printf(&result, "{\"error\":\"at most %d tool calls are run in one turn\"}",
                       ROLLOUT_MAX_CALLS_PER_TURN);
        } else if (!settle(r, env_call_tool(r->job->env, call, &r->exchange, &result, why))) {
            buf_free(&result);
            return;
        }
        struct message *answer = transcript_add(t, CHAT_TOOL);
        answer->content = result;
        buf_add_span(&answer->tool_call_id, buf_span(&call->id));
        request_add(own_request(r), answer);
    }
    r->need = NEED_MODEL;
}

static uint64_t tokens_used(int64_t reported, const struct buf *ids)
{
    return reported >= 0 ? (uint64_t)reported : ids->size / sizeof(uint32_t);
}

static void add_turn(struct rollout *r, struct error *why)
{
    struct reply *reply = &r->reply;
    if (r->job->tokens)
        segments_add(&r->record, reply);
    r->record.input_tokens += tokens_used(reply->input_tokens, &reply->prompt_ids);
    r->record.output_tokens += tokens_used(reply->output_tokens, &reply->ids);
    r->turns++;

    struct message *message = transcript_add(&r->record.completion, CHAT_ASSISTANT);
    *message = reply->message;
    reply->message = (struct message){0};
    reply_free(reply);
    for (size_t i = 0; i < message->call_count; i++)
        if (!message->calls[i].id.size)
            buf_printf(&message->calls[i].id, "call_%u_%zu", r->turns, i);

    if (reply->finish == FINISH_LENGTH) {
        stop(r, STOP_MAX_TOKENS, why);
    } else if (!message->call_count || !env_tools(r->job->env)) {
        stop(r, STOP_ANSWERED, why);
    } else if (r->turns == r->job->max_turns) {
        stop(r, STOP_MAX_TURNS, why);
    } else {
        request_add(own_request(r), message);
        r->caller = r->record.completion.count - 1;
        r->next_call = 0;
        run_tools(r, why);
    }
}

/* A turn whose tokens are unusable is sampled again. */
static enum uptake refuse_tokens(struct rollout *r, enum token_fault fault)
{
    r->need = NEED_MODEL;
    return fault == TOKENS_ABSENT ? UPTAKE_NO_TOKENS : UPTAKE_BAD_TOKENS;
}

static enum uptake finish_turn(struct rollout *r, struct error *why)
{
    enum token_fault fault = r->job->tokens ? segments_check_prompt(&r->reply, why) : TOKENS_SOUND;
    if (fault)
        return refuse_tokens(r, fault);
    add_turn(r, why);
    return UPTAKE_TAKEN;
}

static enum uptake take_completion(struct rollout *r, struct span body, struct error *why)
{
    reply_free(&r->reply);
    r->reply = (struct reply){0};
    const char *problem = reply_parse(&r->reply, body);
    if (problem || r->reply.finish == FINISH_ABORTED) {
        error_set(why, ERROR_FAILED, "%s%s",
                  problem ? "the reply is no chat completion: " : "the server aborted the reply",
                  problem ? problem : "");
        return UPTAKE_GARBLED;
    }
    enum token_fault fault = r->job->tokens ? segments_check_sample(&r->reply, why) : TOKENS_SOUND;
    if (fault)
        return refuse_tokens(r, fault);
    if (r->job->tokens && prompt_ids_must_be_fetched(&r->reply)) {
        r->need = NEED_TEMPLATE;
        return UPTAKE_TAKEN;
    }
    return finish_turn(r, why);
}

enum uptake rollout_take_answer(struct rollout *r, struct span body, struct error *why)
{
    if (r->need == NEED_MODEL)
        return take_completion(r, body, why);
    if (r->need == NEED_TOKENIZE)
        return prompt_ids_take(&r->reply, body, why) ? finish_turn(r, why) : UPTAKE_GARBLED;
    assert(r->need == NEED_TEMPLATE);
    if (!prompt_ids_write_request(&r->tokenize_body, body, why))
        return UPTAKE_GARBLED;
    r->need = NEED_TOKENIZE;
    return UPTAKE_TAKEN;
}

bool rollout_take_overflow(struct rollout *r, struct error *why)
{
    if (r->turns == 0)
        return false;
    stop(r, STOP_CONTEXT, why);
    return true;
}

void rollout_take_remote(struct rollout *r, const struct http_reply *reply, struct error *why)
{
    assert(r->need == NEED_REMOTE);
    r->exchange.reply = reply;
    if (r->scoring)
        score(r, why);
    else
        run_tools(r, why);
}
