#include "envs/services/scorer.h"

#include "base/text.h"
#include "envs/env.h"

#define DEFAULT_NAME "score"

enum { MAX_NOTES = 16 };

enum field {
    PROMPT,
    COMPLETION,
    PARSED,
    ANSWER,
    INFO,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    IS_TRUNCATED,
    STOP,
    GROUP,
    FIELD_COUNT
};

static const char *const FIELD_NAMES[FIELD_COUNT] = {
    "prompt",       "completion",    "parsed",       "answer", "info",
    "input_tokens", "output_tokens", "is_truncated", "stop",   "group"};

static bool is_of_example(enum field field)
{
    return field == PROMPT || field == ANSWER || field == INFO;
}

static json_t *count_of(int64_t tokens)
{
    return tokens < 0 ? json_null() : json_integer(tokens);
}

static json_t *value_of(enum field field, const struct attempt *attempt)
{
    json_t *kept = json_incref(field == PROMPT || field == INFO
                                   ? json_object_get(attempt->example, FIELD_NAMES[field])
                                   : NULL);
    switch (field) {
    case PROMPT:
        return kept ? kept : json_array();
    case INFO:
        return kept ? kept : json_object();
    case COMPLETION:
        kept = json_array();
        for (size_t i = 0; i < attempt->completion->count; i++)
            json_array_append_new(kept, message_to_json(&attempt->completion->messages[i]));
        return kept;
    case PARSED:
        return attempt->has_answer ? json_of_span(attempt->answer) : json_null();
    case ANSWER:
        return json_of_span(attempt->gold);
    case INPUT_TOKENS:
        return count_of(attempt->facts.input_tokens);
    case OUTPUT_TOKENS:
        return count_of(attempt->facts.output_tokens);
    case IS_TRUNCATED:
        return json_boolean(stop_is_truncation(attempt->facts.stop));
    case STOP:
        return json_string(STOP_NAMES[attempt->facts.stop]);
    case GROUP:
    case FIELD_COUNT:
        break;
    }
    abort();
}

static json_t *describe_group(const struct attempt *attempts, size_t count)
{
    json_t *group = mem_check(json_array());
    for (size_t i = 0; i < count; i++) {
        json_t *member = json_object();
        for (enum field field = 0; field < GROUP; field++)
            if (!is_of_example(field))
                json_object_set_new(member, FIELD_NAMES[field], value_of(field, &attempts[i]));
        json_array_append_new(group, member);
    }
    return group;
}

json_t *scorer_request(const struct scorer *s, const struct attempt *attempts, size_t count)
{
    json_t *request = mem_check(json_object());
    for (enum field field = 0; field < GROUP; field++)
        if (json_object_get(s->fields, FIELD_NAMES[field]) &&
            (!s->takes_group || is_of_example(field)))
            json_object_set_new(request, FIELD_NAMES[field], value_of(field, attempts));
    if (s->takes_group)
        json_object_set_new(request, FIELD_NAMES[GROUP], describe_group(attempts, count));
    return request;
}

const char *scorer_want(struct scorer *s, const json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        struct span name = json_span(json_array_get(fields, i));
        enum field field = 0;
        while (field < FIELD_COUNT && !span_is(name, FIELD_NAMES[field]))
            field++;
        if (field == FIELD_COUNT)
            return name.data;
        json_object_set_new(s->fields, FIELD_NAMES[field], json_true());
        s->takes_group |= field == GROUP;
    }
    return NULL;
}

static bool is_score(const json_t *value)
{
    return json_is_number(value) || json_is_boolean(value);
}

static double score_of(const json_t *value)
{
    return json_is_true(value) ? 1 : json_number_value(value);
}

/* Each of these returns what is wrong with the reply, or NULL. */
static const char *weigh(const struct scorer *s, const json_t *scores, double *value)
{
    const char *name;
    json_t *weight;
    *value = 0;
    json_object_foreach (s->weights, name, weight) {
        if (!is_score(json_object_get(scores, name)))
            return "left out a score that the reward needs: those in its `weights`, or "
                   "else `" DEFAULT_NAME "`";
        *value += json_number_value(weight) * score_of(json_object_get(scores, name));
    }
    return NULL;
}

static const char *add_metrics(struct scorer *s, json_t *scores, struct score *score)
{
    const char *name;
    json_t *value;
    size_t notes = 0;
    json_object_foreach (scores, name, value) {
        bool is_note = json_is_string(value) && !json_object_get(s->weights, name);
        if (!is_score(value) && !is_note)
            return "sent a named score that is not a number";
        if (!env_is_valid_name(name))
            return "sent a score whose name is not " ENV_NAME_RULE;
        if (is_note && ++notes > MAX_NOTES)
            return "sent more than 16 texts";
        if (is_note || strcmp(name, DEFAULT_NAME) == 0)
            continue;
        if (!score_add_named(score, s->names, name, score_of(value), &(struct error){0}))
            return "sent too many named scores, or one with the name of another metric";
    }
    return NULL;
}

static const char *take_scores(struct scorer *s, json_t *given, struct score *score, double *value)
{
    json_t *scores = is_score(given) ? json_pack("{sO}", DEFAULT_NAME, given) : json_incref(given);
    const char *problem = json_is_object(scores)
                              ? add_metrics(s, scores, score)
                              : "sent neither a finite number nor an object of named ones";
    if (!problem)
        problem = weigh(s, scores, value);
    json_decref(scores);
    return problem;
}

static void add_notes(const struct scorer *s, json_t *scores, const char *key, struct score *score)
{
    const char *name;
    json_t *value;
    json_object_foreach (scores, name, value) {
        if (!json_is_string(value))
            continue;
        struct buf text = {0};
        buf_add_span(&text, json_span(value));
        if (key)
            text_blank_out(&text, span_of(key));
        char *longer =
            json_object_get(score->notes, name) ? mem_printf("%s.%s", s->name, name) : NULL;
        score_add_note(score, longer ? longer : name, buf_span(&text));
        free(longer);
        buf_free(&text);
    }
}

const char *scorer_take_reply(struct scorer *s, json_t *reply, const char *key,
                              const struct attempt *attempts, size_t count, double *values)
{
    if (s->takes_group && json_array_size(reply) != count)
        return "did not send a list with a score for each member of `group`";
    const char *problem = NULL;
    for (size_t i = 0; i < count && !problem; i++)
        problem = take_scores(s, s->takes_group ? json_array_get(reply, i) : reply,
                              attempts[i].score, &values[i]);
    for (size_t i = 0; i < count && !problem; i++)
        add_notes(s, s->takes_group ? json_array_get(reply, i) : reply, key, attempts[i].score);
    return problem;
}

static json_t *read_weights(struct fields *f)
{
    json_t *weights = fields_object(f, "weights"), *weight;
    if (!weights)
        return mem_check(json_pack("{si}", DEFAULT_NAME, 1));
    const char *name;
    bool ok = json_object_size(weights) > 0;
    json_object_foreach (weights, name, weight)
        ok &= json_is_number(weight) && env_is_valid_name(name);
    if (!ok)
        fields_refuse(f, "weights",
                      "must give numbers by name, such as { right = 1, brief = 0.1 }");
    return json_incref(weights);
}

void scorer_open(struct scorer *s, struct fields *f, const char *name)
{
    *s = (struct scorer){.name = name,
                         .fields = mem_check(json_object()),
                         .weights = read_weights(f),
                         .names = mem_check(json_object())};
}

void scorer_free(struct scorer *s)
{
    json_decref(s->fields);
    json_decref(s->weights);
    json_decref(s->names);
}
