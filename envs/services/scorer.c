#include "envs/services/scorer.h"

#include "envs/env.h"

#define DEFAULT_NAME "score"

static bool ask(void *scorer, const struct attempt *attempt, struct env_exchange *exchange)
{
    const struct scorer *s = scorer;
    json_t *completion = json_array();
    for (size_t i = 0; i < attempt->completion->count; i++)
        json_array_append_new(completion, message_to_json(&attempt->completion->messages[i]));
    json_t *prompt = json_object_get(attempt->example, "prompt");
    json_t *info = json_object_get(attempt->example, "info");
    json_t *body = mem_check(json_pack(
        "{so so so? so so}", "prompt", prompt ? json_incref(prompt) : json_array(), "completion",
        completion, "parsed", attempt->has_answer ? json_of_span(attempt->answer) : NULL, "answer",
        json_of_span(attempt->gold), "info", info ? json_incref(info) : json_object()));
    json_write(&exchange->body, body);
    json_decref(body);
    env_exchange_ask(exchange, &s->service, buf_span(&exchange->body));
    return true;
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
    json_object_foreach (scores, name, value) {
        if (!is_score(value))
            return "sent a named score that is not a number";
        if (!env_is_valid_name(name))
            return "sent a score whose name is not " ENV_NAME_RULE;
        if (strcmp(name, DEFAULT_NAME) == 0)
            continue;
        if (!score_add_named(score, s->names, name, score_of(value), &(struct error){0}))
            return "sent too many named scores, or one with the name of another metric";
    }
    return NULL;
}

static bool read_reply(void *scorer, const struct http_reply *reply, double *value,
                       struct score *score, struct error *err)
{
    struct scorer *s = scorer;
    if (!service_succeeded(&s->service, reply, err))
        return false;
    json_t *scores = json_parse(reply->body, &(struct error){0});
    if (is_score(scores))
        scores = json_pack("{so}", DEFAULT_NAME, scores);
    const char *problem = json_is_object(scores)
                              ? add_metrics(s, scores, score)
                              : "sent neither a finite number nor an object of named ones";
    *value = 0;
    if (!problem)
        problem = weigh(s, scores, value);
    json_decref(scores);
    return !problem || service_refuse(&s->service, reply, problem, err);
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

struct reward scorer_open(struct scorer *s, struct fields *f)
{
    s->service = service_open(f, "scorer");
    s->weights = read_weights(f);
    s->names = mem_check(json_object());
    return (struct reward){.ask = ask, .read = read_reply, .arg = s};
}

void scorer_free(struct scorer *s)
{
    service_free(&s->service);
    json_decref(s->weights);
    json_decref(s->names);
}

struct probe {
    const struct service *service;
    struct error *err;
};

/* A service need not serve GET, so most refusals count as an answer. */
static void on_probe_reply(void *arg, const struct http_reply *reply)
{
    const struct probe *probe = arg;
    if ((!reply->status && !reply->too_large) || reply->status == 401)
        service_succeeded(probe->service, reply, probe->err);
}

bool scorer_check(const struct scorer *s, struct error *err)
{
    if (!service_check_key(&s->service, err))
        return false;
    struct env_exchange exchange = {0};
    env_exchange_ask(&exchange, &s->service, (struct span){0});
    http_send_and_wait(NULL, &exchange.request, on_probe_reply, &(struct probe){&s->service, err});
    return !err->kind;
}
