/* The `http` reward: a user's service scores the rollout. */
#include "envs/reward_type.h"
#include "envs/services/scorer.h"
#include "envs/services/service.h"

struct http_reward {
    struct service service;
    struct scorer scorer;
};

static enum env_status ask(void *state, const struct attempt *attempts, size_t count,
                           struct env_exchange *exchange, __attribute__((unused)) struct error *err)
{
    const struct http_reward *r = state;
    json_t *body = scorer_request(&r->scorer, attempts, count);
    json_write(&exchange->body, body);
    json_decref(body);
    env_exchange_ask(exchange, &r->service, buf_span(&exchange->body));
    return ENV_CALL;
}

static enum env_status read_reply(void *state, const struct attempt *attempts, size_t count,
                                  struct env_exchange *exchange, double *values, struct error *err)
{
    struct http_reward *r = state;
    if (!service_succeeded(&r->service, exchange->reply, err))
        return ENV_REFUSED;
    json_t *reply = json_parse(exchange->reply->body, &(struct error){0});
    const char *problem =
        scorer_take_reply(&r->scorer, reply, r->service.key, attempts, count, values);
    json_decref(reply);
    return !problem || service_refuse(&r->service, exchange->reply, problem, err) ? ENV_DONE
                                                                                  : ENV_REFUSED;
}

static struct reward open_reward(void *state, struct fields *table, const struct reward_site *site)
{
    struct http_reward *r = state;
    r->service = service_open(table, "scorer");
    scorer_open(&r->scorer, table, site->name);
    json_t *usual = json_pack("[sssss]", "prompt", "completion", "parsed", "answer", "info");
    scorer_want(&r->scorer, usual);
    json_decref(usual);
    const char *unknown = scorer_want(&r->scorer, fields_names(table, "fields"));
    if (unknown)
        fields_refuse(table, "fields",
                      "names \"%s\", but the choices are: input_tokens, output_tokens, "
                      "is_truncated, stop, group",
                      unknown);
    return (struct reward){
        .ask = ask, .read = read_reply, .arg = r, .takes_group = &r->scorer.takes_group};
}

static void close_reward(void *state)
{
    struct http_reward *r = state;
    service_free(&r->service);
    scorer_free(&r->scorer);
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

/* Asks for no score. */
static bool check(void *state, struct error *err)
{
    const struct service *service = &((struct http_reward *)state)->service;
    if (!service_check_key(service, err))
        return false;
    struct env_exchange exchange = {0};
    env_exchange_ask(&exchange, service, (struct span){0});
    http_send_and_wait(NULL, &exchange.request, on_probe_reply, &(struct probe){service, err});
    return !err->kind;
}

static bool thaw(void *state, __attribute__((unused)) json_t *learned, struct error *err)
{
    return service_check_key(&((struct http_reward *)state)->service, err);
}

const struct reward_type HTTP_REWARD = {
    .state_size = sizeof(struct http_reward),
    .open = open_reward,
    .close = close_reward,
    .check = check,
    .thaw = thaw,
};
