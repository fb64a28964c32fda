#include "base/net/redis.h"

#include <assert.h>

#include "base/net/loop.h"
#include "base/net/redis_cluster.h"
#include "base/text.h"

enum {
    GUIDE_SILENCE_LIMIT_S = 2,
    FIRST_RETRY_MS = 50,
    MAX_RETRY_MS = 1000,
    MAX_SCRIPTS = 16,
    SHA1_HEX_SIZE = 41,
};

/* A guide is a server that can say where home is: a sentinel, or any node of a cluster. */
enum phase { ASKING_GUIDE, GREETING_GUIDE, GREETING_HOME };

struct redis {
    struct redis_url url;
    char *absent_key;
    const char *const *scripts;
    char digests[MAX_SCRIPTS][SHA1_HEX_SIZE];
    size_t digest_count;
    struct redis_confirmation confirmation;

    struct redis_link home;
    struct redis_cluster *cluster; /* NULL unless it is one. */
    enum phase phase;
    struct timer *retry;
    uint64_t retry_ms;
    size_t attempts, silent_guides;

    bool changed, has_tried;
    void (*on_change)(void *arg);
    void *arg;
};

static void announce_change(struct redis *r)
{
    r->changed = r->has_tried = true;
    r->silent_guides = 0;
    if (r->on_change)
        r->on_change(r->arg);
}

static void send_home(struct redis *r, struct resp_command command, redis_reply_fn on_reply)
{
    redis_link_send(&r->home, command, on_reply, r, 0);
}

static void keep_digest(void *arg, const redisReply *reply)
{
    struct redis *r = arg;
    if (reply && r->digest_count < MAX_SCRIPTS)
        text_copy_printable(r->digests[r->digest_count++], SHA1_HEX_SIZE, resp_span(reply));
}

static void on_prepared(void *arg, const redisReply *pong)
{
    struct redis *r = arg;
    if (!pong)
        return;
    redis_link_set_ready(&r->home);
    r->home.confirmation = r->confirmation;
    r->phase = GREETING_HOME;
    r->retry_ms = FIRST_RETRY_MS;
    announce_change(r);
}

static void on_found_home(void *arg, const redisReply *reply)
{
    struct redis *r = arg;
    if (!reply)
        return;
    r->home.silence_limit_s = REDIS_SILENCE_LIMIT_S;
    r->home.confirmation = r->confirmation;
    if (r->url.database) {
        struct resp_command select = RESP("SELECT");
        resp_add_int(&select, r->url.database);
        send_home(r, select, NULL);
    }
    r->digest_count = 0;
    for (const char *const *script = r->scripts; script && *script; script++)
        send_home(r, RESP("SCRIPT", "LOAD", *script), keep_digest);
    send_home(r, RESP("PING"), on_prepared);
}

static const char *objection_to(const struct redis *r, const redisReply *hello, bool is_cluster)
{
    if (strtol(resp_text(resp_field(hello, "version")), NULL, 10) < 7)
        return "rollq needs Redis 7 or later, or Valkey";
    if (is_cluster)
        return r->url.database ? "it is a cluster, so the URL must name no database" : NULL;
    if (r->cluster)
        return "it is no longer part of the cluster";
    if (r->url.address_count > 1 && !r->url.master)
        return "it is no cluster, so the URL must name one host";
    if (span_is(resp_span(resp_field(hello, "role")), "replica"))
        return "it is a replica, and rollq needs the primary";
    return NULL;
}

static void on_hello(void *arg, const redisReply *hello)
{
    struct redis *r = arg;
    if (!hello)
        return;
    if (r->phase == ASKING_GUIDE)
        r->phase = GREETING_GUIDE;
    bool is_cluster = span_is(resp_span(resp_field(hello, "mode")), "cluster");
    const char *objection = objection_to(r, hello, is_cluster);
    if (objection) {
        redis_link_close(&r->home, objection);
    } else if (is_cluster) {
        r->cluster = r->cluster ? r->cluster : redis_cluster_new(&r->home);
        redis_cluster_renew(r->cluster);
        send_home(r, RESP("EXISTS", r->absent_key), on_found_home);
    } else {
        on_found_home(r, hello);
    }
}

/* Nothing long is sent yet: Redis hangs up on a long command from a stranger, and its refusal of
 * the password would be lost. */
static void greet(struct redis *r, const char *address, enum phase phase)
{
    r->phase = phase;
    redis_link_open(&r->home, address);
    redis_link_log_in(&r->home);
    send_home(r, RESP("PING"), NULL);
    send_home(r, RESP("HELLO", "2"), on_hello);
}

static void on_master_address(void *arg, const redisReply *reply)
{
    struct redis *r = arg;
    char *address = redis_node_address(resp_span(resp_at(reply, 0)), resp_int(resp_at(reply, 1), 0),
                                       r->home.address);
    if (address)
        greet(r, address, GREETING_HOME);
    else if (reply)
        redis_link_close(&r->home, "the sentinel knows no master of that name");
    free(address);
}

static void ask_sentinel(struct redis *r, const char *address)
{
    r->phase = ASKING_GUIDE;
    redis_link_open(&r->home, address);
    const char *password = getenv("REDIS_SENTINEL_PASSWORD");
    if (password)
        send_home(r, RESP("AUTH", password), NULL);
    send_home(r, RESP("SENTINEL", "get-master-addr-by-name", r->url.master), on_master_address);
}

static size_t guide_count(const struct redis *r)
{
    return r->url.address_count + (r->cluster ? r->cluster->slots.node_count : 0);
}

static void connect_now(void *arg)
{
    struct redis *r = arg;
    size_t guide = r->attempts++ % guide_count(r), given = r->url.address_count;
    const char *address =
        guide < given ? r->url.addresses[guide] : r->cluster->slots.nodes[guide - given];
    if (r->url.master)
        ask_sentinel(r, address);
    else
        greet(r, address, ASKING_GUIDE);
    if (r->url.master || guide_count(r) > 1)
        r->home.silence_limit_s = GUIDE_SILENCE_LIMIT_S;
}

static void on_home_closed(void *arg, const char *why)
{
    struct redis *r = arg;
    char *owner = r->phase == GREETING_GUIDE ? redis_moved_address(why, r->home.address) : NULL;
    if (owner) {
        greet(r, owner, GREETING_HOME);
        r->home.silence_limit_s = GUIDE_SILENCE_LIMIT_S;
        free(owner);
    } else if (r->phase == ASKING_GUIDE && ++r->silent_guides < guide_count(r)) {
        timer_start(r->retry, 0, 0);
    } else {
        timer_start(r->retry, r->retry_ms, 0);
        r->retry_ms = r->retry_ms < MAX_RETRY_MS / 2 ? 2 * r->retry_ms : MAX_RETRY_MS;
        announce_change(r);
    }
}

struct redis *redis_new(const char *url, const char *absent_key, const char *const *scripts,
                        struct error *err)
{
    struct redis *r = mem_new(1, sizeof *r);
    if (!redis_url_parse(&r->url, url, err)) {
        free(r);
        return NULL;
    }
    r->absent_key = mem_strdup(absent_key ? absent_key : "");
    r->scripts = scripts;
    r->retry_ms = FIRST_RETRY_MS;
    r->retry = timer_new(connect_now, r);
    redis_link_init(&r->home, &r->url, on_home_closed, r);
    connect_now(r);
    return r;
}

void redis_free(struct redis *r)
{
    if (!r)
        return;
    redis_link_free(&r->home);
    redis_cluster_free(r->cluster);
    timer_free(r->retry);
    redis_url_free(&r->url);
    free(r->absent_key);
    free(r);
}

void redis_require(struct redis *r, struct redis_confirmation confirmation)
{
    r->confirmation = confirmation;
    if (redis_ready(r))
        r->home.confirmation = confirmation;
}

void redis_require_of_nodes(struct redis *r, struct redis_confirmation confirmation)
{
    if (r->cluster)
        r->cluster->confirmation = confirmation;
}

void redis_watch(struct redis *r, void (*on_change)(void *arg), void *arg)
{
    r->on_change = on_change;
    r->arg = arg;
}

bool redis_ready(const struct redis *r)
{
    return r->home.is_ready;
}

/* Being shown the way is no problem, and nor is one guide's silence while others remain. */
const struct error *redis_problem(const struct redis *r)
{
    static const struct error NONE = {0};
    return r->has_tried ? &r->home.problem : &NONE;
}

const char *redis_location(const struct redis *r)
{
    return r->url.shown;
}

size_t redis_primary_count(const struct redis *r)
{
    return r->cluster ? r->cluster->slots.primary_count : 0;
}

size_t redis_replica_count(const struct redis *r)
{
    return r->cluster ? r->cluster->slots.node_count - redis_primary_count(r) : 0;
}

struct resp_command redis_script(const struct redis *r, size_t script, const char *key)
{
    return RESP("EVALSHA", r->digests[script], "1", key);
}

void redis_send_take(struct redis *r, struct resp_command *command, redis_reply_fn on_reply,
                     void *arg)
{
    redis_send_copy(r, *command, on_reply, arg, 0);
    *command = (struct resp_command){0};
}

void redis_send_copy(struct redis *r, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size)
{
    assert(redis_ready(r));
    redis_link_send(&r->home, command, on_reply, arg, size);
}

void redis_send_to(struct redis *r, const char *key, struct resp_command command,
                   redis_reply_fn on_reply, const void *arg, size_t size)
{
    assert(redis_ready(r));
    struct redis_link *link = r->cluster ? redis_cluster_link(r->cluster, key) : &r->home;
    if (r->cluster)
        redis_cluster_open(r->cluster, link);
    redis_link_send(link, command, on_reply, arg, size);
}

struct redis_node redis_node_of(struct redis *r, const char *key)
{
    struct redis_cluster *c = r->cluster;
    if (!c)
        return (struct redis_node){.is_home = true};
    return (struct redis_node){
        redis_slots_owner(&c->slots, key) == redis_slots_owner(&c->slots, r->absent_key),
        redis_cluster_backlog(c, redis_cluster_link(c, key)),
    };
}

const struct error *redis_problem_of(struct redis *r, const char *key)
{
    return r->cluster && redis_ready(r) ? &redis_cluster_link(r->cluster, key)->problem
                                        : redis_problem(r);
}

bool redis_wait_ready(struct redis *r, struct error *err)
{
    uint64_t deadline_ms = clock_ms() + REDIS_SETTLING_LIMIT_MS;
    while (!redis_ready(r)) {
        r->changed = false;
        loop_run_until(&r->changed);
        if (!redis_ready(r) && (!r->home.is_unsettled || clock_ms() > deadline_ms)) {
            *err = *redis_problem(r);
            return false;
        }
    }
    return true;
}

struct call {
    struct redis *redis;
    redisReply *reply;
    bool done, was_redirected;
};

static void finish_call(void *arg, const redisReply *reply)
{
    struct call *call = arg;
    call->done = true;
    call->was_redirected = !reply && redis_loss() == REDIS_REDIRECTED;
    if (reply)
        call->reply = redis_link_take_reply(&call->redis->home);
}

redisReply *redis_call(struct redis *r, struct resp_command command, struct error *err)
{
    struct call call = {0};
    uint64_t deadline_ms = clock_ms() + REDIS_SETTLING_LIMIT_MS;
    while (redis_wait_ready(r, err)) {
        struct resp_command copy = {0};
        resp_add_command(&copy, &command);
        call = (struct call){.redis = r};
        redis_send_take(r, &copy, finish_call, &call);
        loop_run_until(&call.done);
        if (call.was_redirected && clock_ms() < deadline_ms)
            continue;
        if (!call.reply)
            *err = *redis_problem(r);
        break;
    }
    buf_free(&command.arguments);
    if (!resp_is_error(call.reply))
        return call.reply;
    error_set(err, ERROR_FAILED, "Redis at %s says: %s", r->url.shown, call.reply->str);
    freeReplyObject(call.reply);
    return NULL;
}
