#include "envs/hosted/episode.h"

#include "envs/env_type.h"
#include "envs/saved/rollout.h"

enum { SCORINGS_BEFORE_FAILURE = 2 };

struct state {
    json_int_t id;
    struct host_process *process;
    json_t *prompt, *tools;
};

static struct hosted_episodes *all_of(const struct episode *e)
{
    return e->env->state;
}

static struct host_ticket *ticket_of(const struct episode *e)
{
    if (!*e->shared)
        *e->shared = mem_new(1, sizeof(struct host_ticket));
    return *e->shared;
}

static enum env_status ask_take(struct episode *e, const char *method, json_t *params)
{
    return host_ask_take(all_of(e)->host, ticket_of(e), method, params, &e->exchange);
}

static enum env_status refuse(const char *problem, struct error *err)
{
    error_set(err, ERROR_FAILED, "the environment gave %s", problem);
    return ENV_FAILED;
}

static void take_tools(struct episode *e, const json_t *result)
{
    struct state *state = e->state;
    json_t *tools = json_object_get(result, "tools");
    if (!tools)
        return;
    json_decref(state->tools);
    e->tools = state->tools = json_array_size(tools) ? json_incref(tools) : NULL;
}

static enum env_status start(struct episode *e, struct error *err)
{
    struct state *state = e->state;
    if (!e->exchange.reply) {
        e->state = state = mem_new(1, sizeof *state);
        state->id = ++all_of(e)->last_id;
        ask_take(e, "start", json_pack("{sI sO}", "episode", state->id, "example", e->example));
        host_hold(state->process = ticket_of(e)->process);
        return ENV_CALL;
    }
    json_t *result;
    enum env_status status = host_read(ticket_of(e), &e->exchange, &result, err);
    if (status != ENV_DONE)
        return status;
    take_tools(e, result);
    if ((state->prompt = json_incref(json_object_get(result, "prompt"))))
        e->prompt = state->prompt;
    json_decref(result);
    return json_array_size(e->prompt) ? ENV_DONE : refuse("no prompt", err);
}

static enum env_status take_step(struct episode *e, const json_t *result, struct error *err)
{
    size_t index;
    json_t *given, *history = json_object_get(result, "history");
    json_array_foreach (json_object_get(result, "messages"), index, given) {
        enum chat_role role;
        if (!chat_role_parse(json_span(json_object_get(given, "role")), &role))
            return refuse("a message whose role is not system, user, assistant or tool", err);
        const json_t *content = json_object_get(given, "content");
        if (content && !json_is_null(content) && !json_is_string(content))
            return refuse("a message whose content is not text", err);
        struct message *m = transcript_add(&e->completion, role);
        buf_add_span(&m->content, json_span(content));
        buf_add_span(&m->tool_call_id, json_span(json_object_get(given, "tool_call_id")));
    }
    if (history && !json_array_size(history))
        return refuse("an empty history", err);
    e->history = json_incref(history);
    e->only_adds = json_is_true(json_object_get(result, "only_adds"));
    take_tools(e, result);
    const json_t *stop = json_object_get(result, "stop");
    e->has_ended = stop;
    return !stop || stop_parse(json_span(stop), &e->stop) ? ENV_DONE
                                                          : refuse("an unknown `stop`", err);
}

static enum env_status step(struct episode *e, struct error *err)
{
    const struct state *state = e->state;
    if (!e->exchange.reply)
        return ask_take(e, "step",
                        json_pack("{sI so sb sb sI sI}", "episode", state->id, "message",
                                  message_to_json(&e->completion.messages[e->completion.count - 1]),
                                  "is_cut", e->is_cut, "is_last", e->is_last_turn, "input_tokens",
                                  (json_int_t)e->last_input_tokens, "output_tokens",
                                  (json_int_t)e->last_output_tokens));
    json_t *result;
    enum env_status status = host_read(ticket_of(e), &e->exchange, &result, err);
    if (status == ENV_DONE)
        status = take_step(e, result, err);
    json_decref(result);
    return status;
}

/* A saved transcript has no episode in the host, which plays its replies to a new one. */
static enum env_status ask_to_replay(struct episode *e)
{
    json_t *replies = json_array();
    for (size_t i = 0; i < e->completion.count; i++)
        if (e->completion.messages[i].role == CHAT_ASSISTANT)
            json_array_append_new(replies, message_to_json(&e->completion.messages[i]));
    struct rollout_facts facts = {0};
    saved_facts(e->example, &facts);
    return ask_take(e, "replay",
                    json_pack("{sI sO so ss sI sI}", "episode", ++all_of(e)->last_id, "example",
                              e->example, "replies", replies, "stop", STOP_NAMES[facts.stop],
                              "input_tokens", (json_int_t)facts.input_tokens, "output_tokens",
                              (json_int_t)facts.output_tokens));
}

static enum env_status ask_to_score(struct episode *const *group, size_t size)
{
    if (!group[0]->state)
        return ask_to_replay(group[0]);
    json_t *ids = json_array(), *stops = json_array();
    for (size_t i = 0; i < size; i++) {
        json_array_append_new(ids, json_integer(((const struct state *)group[i]->state)->id));
        json_array_append_new(stops, json_string(STOP_NAMES[group[i]->stop]));
    }
    return ask_take(group[0], "score", json_pack("{so so}", "episodes", ids, "stops", stops));
}

static bool take_score(struct episode *e, const json_t *given, struct error *err)
{
    const json_t *reward = json_object_get(given, "reward");
    json_t *notes = json_object_get(given, "notes"), *value;
    const char *name;
    if (!json_is_number(reward))
        return error_fail(err, "the environment gave a rollout no reward");
    e->score.reward = e->score.correctness = json_number_value(reward);
    e->score.has_answer = true;
    e->score.notes = json_object_size(notes) ? json_incref(notes) : NULL;
    json_object_foreach (json_object_get(given, "metrics"), name, value) {
        if (!json_is_number(value))
            return error_fail(err, "the environment gave a metric that is not a number");
        if (!score_add_named(&e->score, all_of(e)->metric_names, name, json_number_value(value),
                             err))
            return false;
    }
    return true;
}

/* The first member asks for the whole group. Its exchange's `stage` counts the tries. */
static enum env_status score(struct episode *const *group, size_t size, size_t index,
                             struct error *err)
{
    struct episode *e = group[index];
    if (index > 0)
        return ENV_DONE;
    if (!e->exchange.reply)
        return ask_to_score(group, size);
    json_t *result;
    enum env_status status = host_read(ticket_of(e), &e->exchange, &result, err);
    if (status == ENV_FAILED && e->exchange.reply->status)
        return ++e->exchange.stage < SCORINGS_BEFORE_FAILURE ? ask_to_score(group, size)
                                                             : ENV_HOPELESS;
    for (size_t i = 0; i < size && status == ENV_DONE; i++)
        status = take_score(group[i], json_array_get(result, i), err) ? ENV_DONE : ENV_FAILED;
    json_decref(result);
    return status;
}

static enum env_status close_episode(struct episode *e)
{
    struct state *state = e->state;
    if (!state)
        return ENV_DONE;
    struct host_ticket ticket = {.process = state->process};
    json_int_t id = state->id;
    json_decref(state->prompt);
    json_decref(state->tools);
    free(state);
    e->state = NULL;
    if (!host_release(ticket.process))
        return ENV_DONE;
    return host_ask_take(all_of(e)->host, &ticket, "close", json_pack("{sI}", "episode", id),
                         &e->exchange);
}

const struct episode_type HOSTED_EPISODE = {
    .start = start, .step = step, .score = score, .close = close_episode, .steps_after_cut = true};
