#include "worker/engine/replicas.h"

#include "base/net/url.h"
#include "worker/model/access.h"
#include "worker/model/dialects.h"
#include "worker/model/turn.h"

enum { MAX_PROBE_TIMEOUT_MS = 60000, TIMED_PROBE_TOKENS = 16 };

struct replica_traits {
    size_t number;
    const char *limit_key; /* NULL until it is known. */
    struct request_closing probe_closing;
    struct weights probe_weights, shown_weights;
    char *other_url;
    bool refuses_reasoning;
    bool has[ABILITY_COUNT];
    uint64_t lacks_until_ms[ABILITY_COUNT];
};

static struct replicas *replicas_of(const struct upstream *u)
{
    return CONTAINER_OF(u->pool, struct replicas, pool);
}

static struct replica_traits *replica_of(const struct upstream *u)
{
    return &replicas_of(u)->each[u - u->pool->upstreams];
}

void replica_fit_closing(struct upstream *u, struct request_closing *closing)
{
    const struct replica_traits *replica = replica_of(u);
    closing->limit_key = replica->limit_key ? replica->limit_key : closing->limit_key;
    closing->omits_reasoning = replica->refuses_reasoning;
    naming_fit_closing(&replicas_of(u)->naming, u, closing);
}

void replica_note_weights(struct upstream *u, const struct weights *weights)
{
    if (!weights_include(&replica_of(u)->shown_weights, weights))
        replica_of(u)->shown_weights = *weights;
}

bool replica_is_proven(const struct upstream *u, bool for_bare_name, const struct weights *weights)
{
    return (!for_bare_name || naming_is_bare_proven(&replicas_of(u)->naming, u)) &&
           weights_include(&replica_of(u)->shown_weights, weights);
}

/* Another server may be in its place now. */
static void note_outage(const struct upstream *u)
{
    naming_note_outage(&replicas_of(u)->naming, u);
    replica_of(u)->shown_weights = (struct weights){0};
}

bool replica_has(const struct upstream *u, enum ability ability)
{
    return replica_of(u)->has[ability];
}

bool replica_lacks(const struct upstream *u, enum ability ability)
{
    return pool_now_ms(u->pool) < replica_of(u)->lacks_until_ms[ability];
}

void replica_note_ability(struct upstream *u, enum ability ability)
{
    replica_of(u)->has[ability] = !replica_lacks(u, ability);
}

void replica_note_lack(struct upstream *u, enum ability ability, uint64_t for_ms)
{
    replica_of(u)->has[ability] = false;
    replica_of(u)->lacks_until_ms[ability] = pool_now_ms(u->pool) + for_ms;
}

struct http_request replica_request(struct upstream *u, const char *path, struct span body)
{
    const struct replicas *r = replicas_of(u);
    struct replica_traits *replica = replica_of(u);
    if (path) {
        free(replica->other_url);
        replica->other_url = url_join(u->base_url, path);
    }
    return (struct http_request){path ? replica->other_url : u->call_url,
                                 body,
                                 r->headers,
                                 r->inference->timeout_ms,
                                 r->inference->max_reply_bytes,
                                 .address = u->address};
}

/* FAULT_OUTDATED if the request can be written otherwise for this replica. */
static enum fault learn(struct upstream *u, enum fault fault, const struct request_closing *sent)
{
    struct replica_traits *replica = replica_of(u);
    if (fault == FAULT_OUTDATED && sent->limit &&
        strcmp(sent->limit_key, REQUEST_NEW_LIMIT_KEY) != 0)
        replica->limit_key = REQUEST_NEW_LIMIT_KEY;
    else if (fault == FAULT_REASONING_REFUSED && !sent->omits_reasoning)
        replica->refuses_reasoning = true;
    else
        return fault == FAULT_OUTDATED || fault == FAULT_REASONING_REFUSED ||
                       fault == FAULT_NO_ADAPTERS
                   ? FAULT_REJECTED
                   : fault;
    return FAULT_OUTDATED;
}

enum fault replica_judge(struct upstream *u, const struct http_reply *reply,
                         const struct request_closing *sent, struct error *why)
{
    struct replicas *r = replicas_of(u);
    enum fault fault = dialects_fault_of(reply, r->headers, why);
    enum fault of_name = fault && sent->names_base_too
                             ? naming_judge_refusal(&r->naming, u, fault, why->text)
                             : fault;
    fault = of_name != fault ? of_name : learn(u, fault, sent);
    if (fault == FAULT_UNREACHABLE)
        note_outage(u);
    if ((fault == FAULT_OVERFLOW || fault == FAULT_CROWDED) && u->context &&
        sent->limit >= u->context)
        fault = FAULT_LIMIT_TOO_HIGH;
    if (fault == FAULT_LIMIT_TOO_HIGH)
        error_set(why, ERROR_FAILED, "%s; set max_tokens below the server's context length",
                  why->text);
    else if (fault == FAULT_NOT_FOUND)
        error_set(why, ERROR_FAILED, "%s; check the model's name and the base URL%s", why->text,
                  strstr(u->url, "/v1") ? "" : ", which usually ends in /v1");
    else if (fault == FAULT_DENIED)
        access_add_remedy(why, reply, r->inference->api_key_var);
    return fault;
}

static void write_probe(struct upstream *u, bool timed, struct buf *body, struct http_request *out)
{
    struct request request = {0};
    struct request_closing *closing = &replica_of(u)->probe_closing;
    *closing =
        (struct request_closing){.asks_for_labels = weights_are_labelled(&replicas_of(u)->weights),
                                 .limit_key = "max_tokens",
                                 .limit = timed ? TIMED_PROBE_TOKENS : 1};
    replica_fit_closing(u, closing);
    closing->omits_reasoning = false;
    request_start(&request, span_of("{\"messages\":[{\"role\":\"user\",\"content\":\"Hello\"}"));
    replica_of(u)->probe_weights = replicas_of(u)->weights;
    request_finish(&request, closing);
    *body = request.text;
    *out = replica_request(u, NULL, buf_span(body));
    if (out->timeout_ms > MAX_PROBE_TIMEOUT_MS)
        out->timeout_ms = MAX_PROBE_TIMEOUT_MS;
}

static enum fault judge_probe(struct upstream *u, const struct http_reply *reply, struct error *why)
{
    enum fault fault = replica_judge(u, reply, &replica_of(u)->probe_closing, why);
    if (!fault) {
        struct turn turn = {.weights = replica_of(u)->probe_weights};
        fault = turn_take(&turn, reply->body, why);
        turn_reset(&turn);
    }
    if (!fault && !upstream_is_well(u))
        note_outage(u);
    /* A well server may refuse the probe, but not in the words that it has for another request. */
    if (fault == FAULT_REJECTED && u->answers && strcmp(why->text, u->why) == 0)
        return fault;
    return FAULTS[fault].failures || fault == FAULT_OUTDATED ? fault : FAULT_NONE;
}

static void write_listing(struct upstream *u, struct http_request *out)
{
    *out = replica_request(u, "models", (struct span){0});
}

static void take_listing(struct upstream *u, struct span body)
{
    u->context = dialects_listed_context(body);
}

static const struct pool_type REPLICA_POOL = {"chat/completions", write_probe, judge_probe,
                                              write_listing, take_listing};

static struct upstream *add(struct replicas *r, const char *url, const char *address)
{
    struct upstream *u = pool_add(&r->pool, url, address);
    if (u) {
        free(replica_of(u)->other_url);
        naming_forget(&r->naming, u);
        *replica_of(u) = (struct replica_traits){.limit_key = dialects_limit_key(url)};
    }
    return u;
}

static void give_number(struct replicas *r, struct upstream *u, size_t number)
{
    r->numbered[number - 1] = u;
    r->highest_number = number;
    if (u)
        replica_of(u)->number = number;
}

void replicas_init(struct replicas *r, const struct inference *inference,
                   const char *const *headers, const struct pool_options *options)
{
    size_t count = json_array_size(inference->base_urls);
    /* Each may be replaced while the old one finishes its work. */
    size_t capacity = inference->discover ? 2 * (size_t)WIRE_MAX_REPLICAS : count;
    *r = (struct replicas){.inference = inference, .headers = headers};
    r->each = mem_new(capacity + 1, sizeof *r->each);
    pool_init(&r->pool, &REPLICA_POOL, options, "replica", capacity);
    naming_init(&r->naming, &r->pool);
    for (size_t i = 0; i < count; i++) {
        struct upstream *u =
            add(r, json_string_value(json_array_get(inference->base_urls, i)), NULL);
        if (i < WIRE_MAX_REPLICAS)
            give_number(r, u, i + 1);
    }
}

/* The key must go nowhere but to the run's own URLs. */
static bool is_base_url(const struct replicas *r, const json_t *url)
{
    for (size_t i = 0; i < json_array_size(r->inference->base_urls); i++)
        if (json_equal(json_array_get(r->inference->base_urls, i), url))
            return true;
    return false;
}

/* A broker that has yet to look the host up says nothing against the addresses that we have. */
static bool keeps_addresses(const struct upstream *u, const json_t *list)
{
    for (size_t i = 0; u->address && i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        if (json_is_null(json_array_get(entry, 1)) &&
            span_is(json_span(json_array_get(entry, 0)), u->base_url))
            return true;
    }
    return false;
}

static struct upstream *find_or_add(struct replicas *r, const json_t *entry)
{
    const char *url = json_string_value(json_array_get(entry, 0));
    const char *address = json_string_value(json_array_get(entry, 1));
    if (!is_base_url(r, json_array_get(entry, 0)))
        return NULL;
    pool_foreach (u, &r->pool)
        if (!address && u->address && strcmp(u->base_url, url) == 0)
            return NULL;
    pool_foreach (u, &r->pool)
        if (!replica_of(u)->number && strcmp(u->base_url, url) == 0 &&
            strcmp(u->address ? u->address : "", address ? address : "") == 0)
            return u;
    return add(r, url, address);
}

void replicas_set_list(struct replicas *r, const json_t *list)
{
    bool is_any = false;
    pool_foreach (u, &r->pool)
        replica_of(u)->number = 0;
    r->highest_number = 0;
    for (size_t i = 0; i < json_array_size(list) && i < WIRE_MAX_REPLICAS; i++) {
        give_number(r, find_or_add(r, json_array_get(list, i)), i + 1);
        is_any |= r->numbered[i] != NULL;
    }
    pool_foreach (u, &r->pool)
        if (is_any && !replica_of(u)->number && !keeps_addresses(u, list))
            pool_remove(u);
}

struct upstream *replicas_find(const struct replicas *r, size_t number)
{
    return number && number <= r->highest_number ? r->numbered[number - 1] : NULL;
}

size_t replica_number(const struct upstream *u)
{
    return u ? replica_of(u)->number : 0;
}

struct wire_replies replica_take_replies(struct upstream *u)
{
    struct wire_replies replies = u->replies;
    replies.replica = replica_number(u);
    u->replies = (struct wire_replies){0};
    return replies;
}

/* The broker sends nothing to one that is on trial, which needs a group to prove itself. */
struct upstream *replicas_choose(const struct replicas *r, size_t number)
{
    struct upstream *named = replicas_find(r, number);
    if (!named)
        return NULL;
    pool_foreach (u, &r->pool)
        if (u->health.state == HEALTH_ON_TRIAL && !u->load)
            return u;
    return upstream_is_well(named) ? named : NULL;
}

void replicas_free(struct replicas *r)
{
    for (size_t i = 0; i < r->pool.count; i++)
        free(r->each[i].other_url);
    naming_free(&r->naming);
    free(r->each);
    pool_free(&r->pool);
}

void replicas_set_model(struct replicas *r, const char *model, bool is_new)
{
    r->naming.model = model;
    if (!is_new)
        return;
    naming_note_renaming(&r->naming);
    pool_foreach (u, &r->pool)
        upstream_report(u, (struct health_event){.kind = HEALTH_RENAMED}, NULL);
}

void replicas_note_new_version(struct replicas *r)
{
    pool_foreach (u, &r->pool)
        upstream_report(u, (struct health_event){.kind = HEALTH_UPDATED}, NULL);
}
