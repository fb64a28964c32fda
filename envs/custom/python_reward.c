/* The `python` and `math` rewards, which are functions in a host.
 *
 * The functions of one file or module share its host, and so its globals. They keep nothing for a
 * rollout, so a call that a dying host took with it is simply made again. */
#include <ctype.h>

#include "base/file.h"
#include "base/text.h"
#include "envs/hosted/code.h"
#include "envs/hosted/host.h"
#include "envs/reward_type.h"
#include "envs/services/scorer.h"

#define MATH "math"

enum { FAULTS_BEFORE_FAILURE = 2 };

struct python_reward {
    struct fields place; /* For blaming a line later on. */
    struct python_reward *previous;
    struct python_reward *owner; /* The first with the same code, which has the rest. */
    const char *function;
    struct scorer scorer;

    json_t *code;      /* As in code.h; NULL for `math`. */
    json_t *functions; /* The names of all that use it. */
    json_t *learned;   /* What a host has said of it: `fingerprint`, and `fields` by function. */
    struct host *host;
};

struct call {
    struct host_ticket ticket;
    unsigned faults;
};

static enum env_status ask(void *state, const struct attempt *attempts, size_t count,
                           struct env_exchange *exchange, __attribute__((unused)) struct error *err)
{
    const struct python_reward *r = state;
    if (!r->code && !attempts->has_answer)
        return ENV_DONE;
    if (!exchange->memory)
        exchange->memory = mem_new(1, sizeof(struct call));
    json_t *request = scorer_request(&r->scorer, attempts, count);
    /* math-verify reads LaTeX for itself. */
    if (!r->code)
        json_object_set_new(request, "parsed", json_of_span(buf_span(&attempts->score->parsed)));
    host_ask_take(r->owner->host, &((struct call *)exchange->memory)->ticket, "reward",
                  json_pack("{ss so}", "function", r->function, "request", request), exchange);
    return ENV_CALL;
}

static enum env_status read_reply(void *state, const struct attempt *attempts, size_t count,
                                  struct env_exchange *exchange, double *values, struct error *err)
{
    struct python_reward *r = state;
    struct call *call = exchange->memory;
    json_t *result;
    enum env_status status = host_read(&call->ticket, exchange, &result, err);
    if (!exchange->reply->status)
        return status == ENV_LOST ? ENV_CALL : status;
    const char *problem = status == ENV_DONE
                              ? scorer_take_reply(&r->scorer, result, NULL, attempts, count, values)
                              : NULL;
    json_decref(result);
    if (problem)
        error_set(err, ERROR_FAILED, "the function `%s` %s", r->function, problem);
    else if (status == ENV_DONE)
        return ENV_DONE;
    return ++call->faults < FAULTS_BEFORE_FAILURE ? ENV_CALL : ENV_HOPELESS;
}

static struct reward join_host(struct python_reward *r, struct fields *table,
                               const struct reward_site *site)
{
    r->place = *table;
    r->previous = site->previous;
    r->owner = r;
    for (struct python_reward *other = r->previous; other; other = other->previous)
        if (json_same(other->code, r->code))
            r->owner = other;
    if (r->owner == r)
        r->functions = mem_check(json_array());
    json_array_append_new(r->owner->functions, json_string(r->function));
    return (struct reward){
        .ask = ask, .read = read_reply, .arg = r, .takes_group = &r->scorer.takes_group};
}

static bool is_identifier(const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_' || !isascii(*end))
        end++;
    return end > name && !*end;
}

static json_t *open_code(struct fields *table, struct span id, const char *folder)
{
    char *name = span_dup(id);
    struct error why = {0};
    json_t *code = NULL;
    if (strchr(name, '/') && !file_has_extension(name, ".py"))
        fields_refuse(table, "function", "names a path that does not end in .py");
    else if (!(code = code_open(name, folder, &why)))
        fields_refuse(table, "function", "cannot be used: %s", why.text);
    free(name);
    return code;
}

static struct reward open_python(void *state, struct fields *table, const struct reward_site *site)
{
    struct python_reward *r = state;
    const char *given = fields_required_string(table, "function"), *colon = strrchr(given, ':');
    r->function = colon ? colon + 1 : "";
    if (!site->folder)
        fields_require(table, "code");
    if (fields_any(table, "function") && !is_identifier(r->function))
        fields_refuse(table, "function",
                      "must be like \"rewards.py:name\" or \"package.module:name\"");
    else if (!site->folder)
        r->code = json_incref(fields_object(table, "code"));
    else if (colon)
        r->code = open_code(table, (struct span){given, (size_t)(colon - given)}, site->folder);
    scorer_open(&r->scorer, table, site->name);
    return join_host(r, table, site);
}

static struct reward open_math(void *state, struct fields *table, const struct reward_site *site)
{
    struct python_reward *r = state;
    struct fields no_keys = fields_of_json(NULL, "", table->err);
    r->function = MATH;
    scorer_open(&r->scorer, &no_keys, site->name);
    return join_host(r, table, site);
}

static void close_reward(void *state)
{
    struct python_reward *r = state;
    host_free(r->host);
    scorer_free(&r->scorer);
    json_decref(r->code);
    json_decref(r->functions);
    json_decref(r->learned);
}

static void make_host(struct python_reward *r, json_t *code)
{
    char *name = code ? code_name(code) : mem_strdup("the math reward");
    r->host = host_new_take(name, 0,
                            json_pack("{ss sO* sO sO*}", "kind", code ? "reward" : MATH, "code",
                                      code, "functions", r->functions, "fingerprint",
                                      json_object_get(r->learned, "fingerprint")));
    free(name);
}

static bool learn_fields(struct python_reward *r, struct error *err)
{
    const json_t *fields =
        json_object_get(json_object_get(r->owner->learned, "fields"), r->function);
    return (json_is_array(fields) && json_text_at(r->owner->learned, "fingerprint") &&
            !scorer_want(&r->scorer, fields)) ||
           error_invalid(err, "what the function `%s` takes is unknown", r->function);
}

static bool check(void *state, struct error *err)
{
    struct python_reward *r = state, *owner = r->owner;
    if (!owner->host)
        make_host(owner, owner->code);
    if (!owner->learned)
        owner->learned = json_incref(host_load(owner->host, err));
    if (owner->learned)
        return learn_fields(r, err);
    fields_blame(&r->place, NULL, "cannot be used:", err);
    return false;
}

static json_t *freeze(const void *state)
{
    return ((const struct python_reward *)state)->owner->learned;
}

static bool thaw(void *state, json_t *learned, struct error *err)
{
    struct python_reward *r = state;
    r->learned = json_incref(learned);
    return learn_fields(r, err);
}

static void make_portable(const void *state, json_t *table)
{
    const struct python_reward *r = state;
    if (!r->code)
        return;
    json_t *code = code_portable(r->code);
    json_object_set_new(table, "function",
                        json_sprintf("%s:%s", code_allowance(code), r->function));
    json_object_set_new(table, "code", code);
}

static const char *allowance(const void *state)
{
    const struct python_reward *r = state;
    return r->code && r->owner == r ? code_allowance(r->code) : NULL;
}

static bool find(void *state, const char *const *allowed, struct error *err)
{
    struct python_reward *r = state;
    if (r->owner != r)
        return true;
    json_t *code = r->code ? code_find(r->code, allowed, err) : NULL;
    if (code || !r->code)
        make_host(r, code);
    json_decref(code);
    return r->host;
}

static bool warm(void *state, env_ready_fn on_ready, void *arg)
{
    const struct python_reward *r = state;
    if (r->host)
        host_warm(r->host, on_ready, arg);
    return r->host;
}

static const struct code_hooks HOOKS = {make_portable, allowance, find, warm};

const struct reward_type PYTHON_REWARD = {
    .state_size = sizeof(struct python_reward),
    .is_costly = true,
    .open = open_python,
    .close = close_reward,
    .check = check,
    .thaw = thaw,
    .freeze = freeze,
    .code = &HOOKS,
};

const struct reward_type MATH_REWARD = {
    .state_size = sizeof(struct python_reward),
    .compares_with_gold = true,
    .is_costly = true,
    .open = open_math,
    .close = close_reward,
    .check = check,
    .thaw = thaw,
    .freeze = freeze,
    .code = &HOOKS,
};
