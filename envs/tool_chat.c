/* Chat with tools: the episode ends with the first reply that calls none, and a rubric scores it.
 */
#include "envs/env.h"
#include "envs/env_type.h"
#include "envs/saved/rollout.h"

/* Further calls in one reply get an error instead of being run. */
enum { MAX_CALLS_PER_TURN = 32 };

static enum env_status answer_call(struct episode *e, const struct tool_call *call, size_t index,
                                   struct error *err)
{
    struct buf result = {0};
    enum env_status status = ENV_DONE;
    if (index < MAX_CALLS_PER_TURN)
        status = env_call_tool(e, call, &result, err);
    else
        buf_printf(&result, "{\"error\":\"at most %d tool calls are run in one turn\"}",
                   MAX_CALLS_PER_TURN);
    if (status != ENV_DONE) {
        buf_free(&result);
        return status;
    }
    env_exchange_reset(&e->exchange);
    struct message *answer = transcript_add(&e->completion, CHAT_TOOL);
    answer->content = result;
    buf_add_span(&answer->tool_call_id, buf_span(&call->id));
    return ENV_DONE;
}

static enum env_status step(struct episode *e, struct error *err)
{
    const struct transcript *t = &e->completion;
    size_t answered = 0;
    while (t->messages[t->count - 1 - answered].role == CHAT_TOOL)
        answered++;
    const struct message reply = t->messages[t->count - 1 - answered];
    e->has_ended = !reply.call_count || !e->tools;
    enum env_status status = ENV_DONE;
    if (!e->has_ended && !e->is_last_turn)
        for (size_t i = answered; i < reply.call_count && status == ENV_DONE; i++)
            status = answer_call(e, &reply.calls[i], i, err);
    return status;
}

static struct stopped_rollout as_stopped(struct episode *e)
{
    struct rollout_facts facts = {e->stop, (int64_t)e->input_tokens, (int64_t)e->output_tokens};
    saved_facts(e->example, &facts);
    return (struct stopped_rollout){&e->completion, facts, &e->score};
}

static enum env_status apply_rubric(struct episode *const *group, size_t size, size_t index,
                                    struct error *err)
{
    struct episode *e = group[index];
    if (!env_scores_groups(e->env)) {
        struct stopped_rollout alone = as_stopped(e);
        return env_score(e->env, e->example, &alone, 1, 0, &e->exchange, err);
    }
    struct stopped_rollout *all = mem_new(size, sizeof *all);
    for (size_t i = 0; i < size; i++)
        all[i] = as_stopped(group[i]);
    enum env_status status = env_score(e->env, e->example, all, size, index, &e->exchange, err);
    free(all);
    return status;
}

static enum env_status score(struct episode *const *group, size_t size, size_t index,
                             struct error *err)
{
    struct episode *e = group[index];
    enum env_status status = apply_rubric(group, size, index, err);
    if (status != ENV_DONE || !e->env->type->measure_tools)
        return status;
    return e->env->type->measure_tools(e, err) ? ENV_DONE : ENV_FAILED;
}

static void stop(struct episode *e)
{
    if (e->env->type->release_tools)
        e->env->type->release_tools(e);
}

static enum env_status close_episode(struct episode *e)
{
    return e->env->type->close_tools ? e->env->type->close_tools(e) : ENV_DONE;
}

const struct episode_type TOOL_CHAT_EPISODE = {
    .step = step, .score = score, .close = close_episode, .stop = stop};
