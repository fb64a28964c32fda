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

void score_add_note(struct score *score, const char *name, struct span text)
{
    if (!score->notes)
        score->notes = mem_check(json_object());
    json_object_set_new(score->notes, name, json_of_span(text_cut(text, MAX_NOTE_BYTES)));
}

/* Returns whether the parser gave any text, even an empty one. */
static bool parse(const struct attempt *attempt, struct span *parsed, struct error *err)
{
    if (!parser_answer(attempt->parser, attempt->replies, parsed, err))
        return false;
    /* What a reply that was cut off mid-thought had picked so far is not its answer. */
    struct span last = replies_last(attempt->replies);
    bool was_extracted = parsed->size && parsed->size < text_trim(last).size;
    return !(was_extracted && reply_ends_in_thought(last));
}

/* Sets `err` if the parser gives up. */
static void find_answer(struct attempt *attempt, struct error *err)
{
    struct score *score = attempt->score;
    struct span parsed;
    if (!parse(attempt, &parsed, err))
        return;
    buf_truncate(&score->parsed, 0);
    buf_add_span(&score->parsed, parsed);
    if (!reply_ends_in_thought(replies_last(attempt->replies)))
        attempt->answer = parser_normalise(attempt->parser, parsed);
    score->has_answer = attempt->has_answer = attempt->answer.size > 0;
    score->lacks_box = attempt->parser->extract == EXTRACT_BOXED && !reward_has_box(attempt);
}

static bool credit(const struct rubric *rubric, size_t at, double value, struct score *score,
                   struct error *err)
{
    if (!score_add_metric(score, rubric->rewards[at].name, value, err))
        return false;
    score->terms[at] = rubric->rewards[at].weight * value;
    score->reward = 0;
    for (size_t i = 0; i < rubric->count; i++)
        score->reward += score->terms[i];
    if (at == rubric->correctness_at)
        score->correctness = value;
    return true;
}

/* A reply that is of no use leaves no metric behind. */
static enum env_status read_reply(const struct reward *reward, const struct attempt *attempts,
                                  size_t count, struct env_exchange *exchange, double *values,
                                  struct error *err)
{
    size_t *metric_counts = mem_new(count, sizeof *metric_counts);
    for (size_t i = 0; i < count; i++)
        metric_counts[i] = attempts[i].score->metric_count;
    enum env_status status = reward->read(reward->arg, attempts, count, exchange, values, err);
    for (size_t i = 0; i < count && status != ENV_DONE; i++)
        attempts[i].score->metric_count = metric_counts[i];
    free(metric_counts);
    exchange->reply = NULL; /* It is not for the next remote reward. */
    return status;
}

static enum env_status consult(const struct rubric *rubric, const struct attempt *attempts,
                               size_t count, struct env_exchange *exchange, struct error *err)
{
    const struct reward *reward = &rubric->rewards[exchange->stage];
    double *values = mem_new(count, sizeof *values);
    enum env_status status =
        exchange->reply ? read_reply(reward, attempts, count, exchange, values, err) : ENV_CALL;
    if (status == ENV_CALL) {
        buf_truncate(&exchange->body, 0);
        status = reward->ask(reward->arg, attempts, count, exchange, err);
    }
    for (size_t i = 0; i < count && status == ENV_DONE; i++)
        if (!credit(rubric, exchange->stage, values[i], attempts[i].score, err))
            status = ENV_FAILED;
    if (status == ENV_DONE) {
        free(exchange->memory);
        exchange->memory = NULL;
    }
    free(values);
    return status;
}

static bool takes_group(const struct reward *reward)
{
    return reward->takes_group && *reward->takes_group;
}

bool rubric_scores_groups(const struct rubric *rubric)
{
    for (size_t i = 0; i < rubric->count; i++)
        if (takes_group(&rubric->rewards[i]))
            return true;
    return false;
}

/* The first of `attempts` is the one to score. Only if it `leads` are the group's rewards asked. */
static enum env_status apply_rewards(const struct rubric *rubric, const struct attempt *attempts,
                                     size_t count, bool leads, struct env_exchange *exchange,
                                     struct error *err)
{
    for (; exchange->stage < rubric->count; exchange->stage++) {
        const struct reward *reward = &rubric->rewards[exchange->stage];
        enum env_status status = ENV_DONE;
        if (!reward->ask) {
            double value = reward->measure ? reward->measure(attempts)
                                           : reward->measure_with(reward->arg, attempts);
            if (!credit(rubric, exchange->stage, value, attempts->score, err))
                status = ENV_FAILED;
        } else if (leads || !takes_group(reward)) {
            status = consult(rubric, attempts, takes_group(reward) ? count : 1, exchange, err);
        }
        if (status != ENV_DONE)
            return status;
    }
    return ENV_DONE;
}

enum env_status rubric_score(const struct rubric *rubric, const json_t *example,
                             const struct stopped_rollout *group, size_t size, size_t index,
                             struct env_exchange *exchange, struct error *err)
{
    size_t count = index == 0 ? size : 1;
    struct replies *replies = mem_new(count, sizeof *replies);
    struct attempt *attempts = mem_new(count, sizeof *attempts);
    err->kind = ERROR_NONE;
    for (size_t i = 0; i < count; i++) {
        const struct stopped_rollout *rollout = &group[index + i];
        replies[i] = replies_of(rollout->completion);
        attempts[i] = (struct attempt){
            .example = example,
            .completion = rollout->completion,
            .replies = &replies[i],
            .parser = &rubric->parser,
            .answer = span_of(""),
            .gold = text_trim(json_span(json_object_get(example, "answer"))),
            .facts = rollout->facts,
            .score = rollout->score,
        };
        find_answer(&attempts[i], err);
    }
    enum env_status status =
        err->kind ? ENV_HOPELESS
                  : apply_rewards(rubric, attempts, count, index == 0, exchange, err);
    for (size_t i = 0; i < count; i++)
        replies_free(&replies[i]);
    free(replies);
    free(attempts);
    return status;
}

bool attempt_gives(const struct attempt *attempt, struct span gold,
                   bool (*equal)(struct span a, struct span b))
{
    return attempt->has_answer &&
           parser_same_answer(attempt->parser, buf_span(&attempt->score->parsed), gold, equal);
}

double reward_exact(const struct attempt *attempt)
{
    return attempt_gives(attempt, attempt->gold, span_equal);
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
