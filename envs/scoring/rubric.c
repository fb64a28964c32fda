#include "envs/scoring/rubric.h"

#include <assert.h>
#include <math.h>

#include "base/text.h"

void rubric_add(struct rubric *rubric, struct reward reward)
{
    assert(rubric->count < RUBRIC_MAX_REWARDS);
    rubric->rewards[rubric->count++] = reward;
}

bool rubric_has(const struct rubric *rubric, const char *name)
{
    for (size_t i = 0; i < rubric->count; i++)
        if (strcmp(rubric->rewards[i].name, name) == 0)
            return true;
    return false;
}

bool score_add_metric(struct score *score, const char *name, double value, struct error *err)
{
    if (!isfinite(value))
        return error_fail(err, "the metric `%s` is not a finite number", name);
    if (score->metric_count == ENV_MAX_METRICS)
        return error_fail(err, "a rollout can have at most %d metrics", ENV_MAX_METRICS);
    for (size_t i = 0; i < score->metric_count; i++)
        if (strcmp(score->metrics[i].name, name) == 0)
            return error_fail(err, "two metrics are named `%s`; rename one", name);
    score->metrics[score->metric_count++] = (struct metric){name, value};
    return true;
}

bool score_add_named(struct score *score, json_t *names, const char *name, double value,
                     struct error *err)
{
    if (!json_object_get(names, name) && json_object_size(names) == RUBRIC_MAX_NAMES)
        return error_fail(err, "an environment can have at most %d names of metrics",
                          RUBRIC_MAX_NAMES);
    if (!json_object_get(names, name))
        json_object_set_new(names, name, json_string(name));
    return score_add_metric(score, json_text_at(names, name), value, err);
}

/* Returns whether the parser gave any text, even an empty one. */
static bool parse(const struct attempt *attempt, struct span *parsed)
{
    if (!parser_answer(attempt->parser, attempt->replies, parsed))
        return false;
    /* What a reply that was cut off mid-thought had picked so far is not its answer. */
    struct span last = replies_last(attempt->replies);
    bool was_extracted = parsed->size && parsed->size < text_trim(last).size;
    return !(was_extracted && reply_ends_in_thought(last));
}

static void find_answer(struct attempt *attempt, struct score *score)
{
    struct span parsed;
    if (!parse(attempt, &parsed))
        return;
    buf_truncate(&score->parsed, 0);
    buf_add_span(&score->parsed, parsed);
    if (!reply_ends_in_thought(replies_last(attempt->replies)))
        attempt->answer = parser_normalise(attempt->parser, parsed);
    score->has_answer = attempt->has_answer = attempt->answer.size > 0;
}

static enum env_status measure(const struct reward *reward, const struct attempt *attempt,
                               struct env_exchange *exchange, double *value, struct score *score,
                               struct error *err)
{
    if (!reward->ask) {
        *value =
            reward->measure ? reward->measure(attempt) : reward->measure_with(reward->arg, attempt);
        return ENV_DONE;
    }
    const struct http_reply *reply = exchange->reply;
    if (!reply) {
        buf_truncate(&exchange->body, 0);
        return reward->ask(reward->arg, attempt, exchange) ? ENV_CALL : ENV_DONE;
    }
    exchange->reply = NULL; /* It is not for the next remote reward. */
    size_t metric_count = score->metric_count;
    if (reward->read(reward->arg, reply, value, score, err))
        return ENV_DONE;
    score->metric_count = metric_count;
    return ENV_REFUSED;
}

static enum env_status apply_rewards(const struct rubric *rubric, const struct attempt *attempt,
                                     struct env_exchange *exchange, struct score *score,
                                     struct error *err)
{
    for (; exchange->stage < rubric->count; exchange->stage++) {
        const struct reward *reward = &rubric->rewards[exchange->stage];
        double value = 0;
        enum env_status status = measure(reward, attempt, exchange, &value, score, err);
        if (status != ENV_DONE)
            return status;
        if (!score_add_metric(score, reward->name, value, err))
            return ENV_FAILED;
        score->reward += reward->weight * value;
        if (exchange->stage == rubric->correctness_at)
            score->correctness = value;
    }
    return ENV_DONE;
}

enum env_status rubric_score(const struct rubric *rubric, const json_t *example,
                             const struct transcript *completion, struct env_exchange *exchange,
                             struct score *score, struct error *err)
{
    struct replies replies = replies_of(completion);
    struct attempt attempt = {
        .example = example,
        .completion = completion,
        .replies = &replies,
        .parser = &rubric->parser,
        .answer = span_of(""),
        .gold = text_trim(json_span(json_object_get(example, "answer"))),
    };
    find_answer(&attempt, score);
    enum env_status status = apply_rewards(rubric, &attempt, exchange, score, err);
    replies_free(&replies);
    return status;
}

double reward_exact(const struct attempt *attempt)
{
    return attempt->has_answer && span_equal(attempt->answer, attempt->gold);
}

double reward_format(const struct attempt *attempt)
{
    return parser_format(attempt->parser, attempt->replies);
}

double reward_has_box(const struct attempt *attempt)
{
    return parser_finds_box(attempt->parser, attempt->replies);
}

double attempt_count_calls(const struct attempt *attempt, const char *tool)
{
    size_t count = 0;
    for (size_t i = 0; i < attempt->completion->count; i++) {
        const struct message *message = &attempt->completion->messages[i];
        for (size_t j = 0; j < message->call_count; j++)
            count += !tool || span_is(buf_span(&message->calls[j].name), tool);
    }
    return (double)count;
}

double reward_turns(const struct attempt *attempt)
{
    return (double)attempt->replies->count;
}

double reward_tool_calls(const struct attempt *attempt)
{
    return attempt_count_calls(attempt, NULL);
}
