#include "worker/engine/rollout.h"

#include <math.h>

#include "worker/model/bridge.h"
#include "worker/model/history.h"
#include "worker/model/ids.h"
#include "worker/model/segments.h"

void rollout_free(struct rollout *r)
{
    env_exchange_reset(&r->episode.exchange);
    if (r->job && !r->job->completion)
        transcript_free(&r->episode.completion);
    json_decref(r->episode.history);
    score_free(&r->episode.score);
    segments_free(&r->record);
    buf_free(&r->request.text);
}

static bool has_usual_opening(const struct episode *e)
{
    return !e->history && e->tools == env_tools(e->env) &&
           e->prompt == json_object_get(e->example, "prompt");
}

bool rollout_is_at_opening(const struct rollout *r)
{
    const struct episode *e = &r->episode;
    return !r->request.text.data && !e->completion.count && has_usual_opening(e);
}

static void open_request(struct rollout *r)
{
    struct episode *e = &r->episode;
    buf_truncate(&r->request.text, 0);
    if (has_usual_opening(e)) {
        request_start(&r->request, r->opening);
        return;
    }
    history_restore(e->history, &e->completion);
    request_write_opening(&r->request.text, e->history ? e->history : e->prompt, e->tools,
                          r->job->sampling, r->job->tokens);
    r->request.open_size = r->request.text.size;
    r->messages_written = e->history ? e->completion.count : 0;
    json_decref(e->history);
    e->history = NULL;
}

struct span rollout_body(struct rollout *r, const struct request_closing *closing)
{
    const struct transcript *completion = &r->episode.completion;
    if (!r->request.text.data || r->episode.history)
        open_request(r);
    while (r->messages_written < completion->count)
        request_add(&r->request, &completion->messages[r->messages_written++]);
    return request_finish(&r->request, closing);
}

static bool has_media(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *parts = json_object_get(json_array_get(messages, i), "content");
        for (size_t at = 0; at < json_array_size(parts); at++)
            if (!json_text_at(json_array_get(parts, at), "text"))
                return true;
    }
    return false;
}

/* The messages since the last reply, as the model is to see them. */
static json_t *news_of(const struct rollout *r)
{
    const struct episode *e = &r->episode;
    json_t *news = mem_check(json_array());
    size_t end = json_array_size(e->history);
    for (size_t i = r->reply_index + 1; i < e->completion.count; i++)
        json_array_append_new(news, e->history ? json_incref(json_array_get(
                                                     e->history, end - (e->completion.count - i)))
                                               : message_to_json(&e->completion.messages[i]));
    return news;
}

void rollout_open_turn(struct rollout *r, struct turn *t, bool may_send_ids)
{
    const struct episode *e = &r->episode;
    const struct job *job = r->job;
    if (e->history || !r->turns)
        r->has_media = has_media(e->history ? e->history : e->prompt);
    t->options = (struct turn_options){
        job->tokens, job->tokens && job->token_input && !r->has_media, job->sampling, e->tools};
    if (!t->options.token_input || !may_send_ids || !r->has_end_token ||
        (e->history && !e->only_adds) || r->reply_index + 1 == e->completion.count ||
        !bridge_allows(job->sampling))
        return;
    const struct segment *open = &r->record.segments[r->record.segment_count - 1];
    struct bridge_ends ends = {buf_span(&open->token_ids), r->prompt_count,
                               &e->completion.messages[r->reply_index]};
    bridge_start_take(t, ends, news_of(r));
}

static void stop(struct rollout *r, enum stop reason)
{
    r->record.stop = r->episode.stop =
        r->was_cut && !stop_is_truncation(reason) ? STOP_MAX_TOKENS : reason;
    r->need = NEED_GROUP;
    if (env_episode_type(r->job->env)->stop)
        env_episode_type(r->job->env)->stop(&r->episode);
    buf_free(&r->request.text);
}

bool rollout_settle(struct rollout *r, struct error *why)
{
    const struct score *score = &r->episode.score;
    bool overridden = r->job->truncation_reward && stop_is_truncation(r->record.stop);
    r->record.reward = overridden ? json_number_value(r->job->truncation_reward) : score->reward;
    r->record.metrics = score->metrics;
    r->record.metric_count = score->metric_count;
    r->record.notes = score->notes;
    return isfinite(r->record.reward) || error_fail(why, "the reward is not a finite number");
}

static enum env_status call_episode(struct rollout *r, struct error *why)
{
    const struct episode_type *type = env_episode_type(r->job->env);
    switch (r->phase) {
    case PHASE_START:
        return type->start ? type->start(&r->episode, why) : ENV_DONE;
    case PHASE_STEP:
        return type->step(&r->episode, why);
    case PHASE_SCORE:
        return type->score(r->group, r->group_size, r->index, why);
    case PHASE_CLOSE:
        return type->close && type->close(&r->episode) == ENV_CALL ? ENV_CALL : ENV_DONE;
    case PHASE_NEW:
        break;
    }
    abort();
}

/* Calls the episode for the present phase, and sets the need from what it says. */
static bool advance(struct rollout *r, const struct http_reply *reply, struct error *why)
{
    struct episode *e = &r->episode;
    e->exchange.reply = reply;
    enum env_status status = call_episode(r, why);
    e->exchange.reply = NULL;
    r->record.completion = e->completion;
    r->record.prompt = e->prompt;
    r->record.tools = e->tools;
    r->failure = status;
    if (status == ENV_REFUSED && reply)
        return false;
    if (status != ENV_DONE) {
        r->need = status == ENV_CALL ? NEED_REMOTE : NEED_TO_FAIL;
        return true;
    }
    env_exchange_reset(&e->exchange);
    if (r->phase == PHASE_CLOSE || r->phase == PHASE_SCORE)
        r->need = NEED_NOTHING;
    else if (e->has_ended || e->is_last_turn)
        stop(r, e->has_ended ? e->stop : STOP_MAX_TURNS);
    else if (token_tally_has_reached(&r->tally, &r->job->limits))
        stop(r, STOP_MAX_TOKENS);
    else
        r->need = NEED_MODEL;
    return true;
}

void rollout_start(struct rollout *r, const struct job *job, struct span opening, void **shared,
                   struct error *why)
{
    *r = (struct rollout){.job = job, .opening = opening, .phase = PHASE_START};
    r->episode = (struct episode){.env = job->env,
                                  .example = job->example,
                                  .shared = shared,
                                  .prompt = json_object_get(job->example, "prompt"),
                                  .tools = env_tools(job->env)};
    if (job->completion) {
        r->episode.completion = *job->completion;
        stop(r, STOP_ANSWERED);
    } else {
        advance(r, NULL, why);
    }
}

void rollout_take_reply(struct rollout *r, struct reply *reply, struct error *why)
{
    struct episode *e = &r->episode;
    if (r->job->tokens)
        segments_add(&r->record, reply);
    r->has_end_token = reply->finish == FINISH_STOP && !reply->stop_text.size;
    r->reply_index = e->completion.count;
    r->prompt_count = ids_count(buf_span(&reply->prompt_ids));
    r->record.input_tokens = e->input_tokens += e->last_input_tokens = reply_input_tokens(reply);
    r->record.output_tokens = e->output_tokens += e->last_output_tokens =
        reply_output_tokens(reply);
    token_tally_add(&r->tally, e->last_input_tokens, e->last_output_tokens);
    e->is_last_turn = ++r->turns == r->job->max_turns;

    struct message *message = transcript_add(&e->completion, CHAT_ASSISTANT);
    *message = reply->message;
    reply->message = (struct message){0};
    for (size_t i = 0; i < message->call_count; i++)
        if (!message->calls[i].id.size)
            buf_printf(&message->calls[i].id, "call_%u_%zu", r->turns, i);
    r->record.completion = e->completion;
    r->phase = PHASE_STEP;
    r->was_cut |= e->is_cut = reply->finish != FINISH_STOP;
    if (!e->is_cut || env_episode_type(e->env)->steps_after_cut)
        advance(r, NULL, why);
    else
        stop(r, STOP_MAX_TOKENS);
}

bool rollout_take_overflow(struct rollout *r)
{
    if (r->turns)
        stop(r, STOP_CONTEXT);
    return r->turns;
}

enum rollout_stage rollout_stage(const struct rollout *r)
{
    if (r->phase == PHASE_SCORE || r->phase == PHASE_CLOSE)
        return r->phase == PHASE_SCORE ? STAGE_SCORING : STAGE_CLOSING;
    return r->phase == PHASE_START && r->need == NEED_REMOTE ? STAGE_SETUP : STAGE_ROLLOUT;
}

void rollout_take_timeout(struct rollout *r, struct error *why)
{
    static const char *const KEYS[STAGE_COUNT] = {"setup", "rollout", "scoring"};
    enum rollout_stage stage = rollout_stage(r);
    if (stage == STAGE_CLOSING) {
        r->need = NEED_NOTHING;
    } else if (stage == STAGE_ROLLOUT && r->turns) {
        env_exchange_reset(&r->episode.exchange);
        stop(r, STOP_TIMEOUT);
    } else {
        error_set(why, ERROR_FAILED, "%s took over %g s; see `timeout.%s` in [[env]]",
                  stage == STAGE_ROLLOUT ? "the first reply" : KEYS[stage],
                  (double)r->job->limits.stage_ms[stage] / 1000, KEYS[stage]);
        r->need = NEED_TO_FAIL;
        r->failure = ENV_FAILED;
    }
}

bool rollout_take_remote(struct rollout *r, const struct http_reply *reply, struct error *why)
{
    return advance(r, reply, why);
}

void rollout_score(struct rollout *r, struct episode *const *group, size_t size, size_t index,
                   struct error *why)
{
    r->phase = PHASE_SCORE;
    r->group = group;
    r->group_size = size;
    r->index = index;
    advance(r, NULL, why);
}

void rollout_close(struct rollout *r)
{
    r->need = NEED_NOTHING;
    if (r->phase == PHASE_NEW || r->job->completion)
        return;
    r->phase = PHASE_CLOSE;
    env_exchange_reset(&r->episode.exchange);
    advance(r, NULL, &(struct error){0});
}
