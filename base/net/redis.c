#include "base/net/redis.h"

#include <assert.h>

#include "base/list.h"
#include "base/net/channel.h"
#include "base/net/loop.h"
#include "base/text.h"

enum {
    SILENCE_LIMIT_S = 15,
    SENTINEL_SILENCE_LIMIT_S = 2,
    FIRST_RETRY_MS = 50,
    MAX_RETRY_MS = 1000,
    MAX_SCRIPTS = 16,
    SHA1_HEX_SIZE = 41,
};

enum phase { RESTING, ASKING_SENTINEL, GREETING, READY };

struct pending {
    struct list link;
    redis_reply_fn on_reply;
    void *arg;
    uint64_t end;       /* Of the command, in the channel's bytes. */
    max_align_t copy[]; /* What `arg` points to, after redis_send_copy. */
};

struct redis {
    struct redis_url url;
    const char *const *scripts;
    char digests[MAX_SCRIPTS][SHA1_HEX_SIZE];
    size_t digest_count;

    enum phase phase;
    struct channel *channel;
    redisReader *reader;
    redisReply *delivering; /* redis_call takes the reply by clearing this. */
    struct list pending;
    struct timer *retry, *watchdog;
    uint64_t retry_ms;
    unsigned silent_s;
    uint64_t received; /* By the server, at the last check. */
    size_t attempts;

    struct error problem;
    bool changed;
    void (*on_change)(void *arg);
    void *arg;
};

static void announce_change(struct redis *r)
{
    r->changed = true;
    if (r->on_change)
        r->on_change(r->arg);
}

static void close_channel(struct redis *r)
{
    channel_free(r->channel);
    r->channel = NULL;
    if (r->reader)
        redisReaderFree(r->reader);
    r->reader = NULL;
    r->phase = RESTING;
    timer_stop(r->watchdog);
}

/* NULL unless the settings are at fault, so that waiting is unlikely to help. */
static const char *remedy_for(const char *why)
{
    static const char PASSWORD[] = "give the user and password in the URL, or in REDIS_USERNAME "
                                   "and REDIS_PASSWORD";
    static const char *const REMEDIES[][2] = {
        {"WRONGPASS", PASSWORD},
        {"NOAUTH", PASSWORD},
        {"NOPERM", "grant the user what docs/security.md lists"},
        {CHANNEL_UNTRUSTED, "check the host's name, and name its authority in REDIS_CA_FILE"},
    };
    for (size_t i = 0; i < COUNT_OF(REMEDIES); i++)
        if (text_starts_with(span_of(why), REMEDIES[i][0]))
            return REMEDIES[i][1];
    return NULL;
}

static void drop(void *arg, const char *why)
{
    struct redis *r = arg;
    const char *remedy = remedy_for(why);
    error_set(&r->problem, remedy ? ERROR_INVALID : ERROR_FAILED, "cannot use Redis at %s: %s; %s",
              r->url.shown, why,
              remedy ? remedy : "check that it is running and that the URL is right");
    /* One sentinel being away is no news while others remain to be asked. */
    bool more_sentinels = r->phase == ASKING_SENTINEL && r->attempts % r->url.address_count;
    close_channel(r);
    for (struct list *node; (node = list_pop(&r->pending));) {
        struct pending *p = CONTAINER_OF(node, struct pending, link);
        p->on_reply(p->arg, NULL);
        free(p);
    }
    timer_start(r->retry, more_sentinels ? 0 : r->retry_ms, 0);
    if (more_sentinels)
        return;
    r->retry_ms = r->retry_ms < MAX_RETRY_MS / 2 ? 2 * r->retry_ms : MAX_RETRY_MS;
    announce_change(r);
}

/* These say that the server, not the command, is at fault; a new connection is the cure. */
static bool needs_new_connection(const struct redis *r, const redisReply *reply)
{
    static const char *const CODES[] = {"READONLY", "LOADING", "MASTERDOWN", "NOSCRIPT", "BUSY "};
    if (!resp_is_error(reply))
        return false;
    for (size_t i = 0; i < COUNT_OF(CODES); i++)
        if (text_starts_with(resp_span(reply), CODES[i]))
            return true;
    return r->phase != READY;
}

static void deliver(struct redis *r, redisReply *reply)
{
    r->delivering = reply;
    if (needs_new_connection(r, reply) || list_empty(&r->pending)) {
        drop(r, resp_text(reply));
    } else {
        struct pending *p = CONTAINER_OF(list_pop(&r->pending), struct pending, link);
        p->on_reply(p->arg, reply);
        free(p);
    }
    freeReplyObject(r->delivering);
    r->delivering = NULL;
}

static void on_data(void *arg, struct span data)
{
    struct redis *r = arg;
    r->silent_s = 0;
    redisReaderFeed(r->reader, data.data, data.size);
    while (r->reader) {
        void *reply = NULL;
        if (redisReaderGetReply(r->reader, &reply) != REDIS_OK)
            drop(r, "the server there does not speak Redis's protocol");
        else if (reply)
            deliver(r, reply);
        else
            break;
    }
}

/* Counts ticks rather than reading the clock, so that our own freeze is not blamed on Redis. */
static void check_silence(void *arg)
{
    struct redis *r = arg;
    uint64_t before = r->received;
    r->received = channel_received(r->channel);
    /* No answer is due while a slow link is still carrying the oldest command. */
    bool is_owed = !list_empty(&r->pending) &&
                   (r->received <= before ||
                    before >= CONTAINER_OF(r->pending.next, struct pending, link)->end);
    r->silent_s = is_owed ? r->silent_s + 1 : 0;
    if (r->silent_s > (r->phase == ASKING_SENTINEL ? SENTINEL_SILENCE_LIMIT_S : SILENCE_LIMIT_S))
        drop(r, "it does not answer");
}

static void open_channel(struct redis *r, const char *address, enum phase phase)
{
    close_channel(r);
    r->phase = phase;
    r->reader = mem_check(redisReaderCreate());
    r->channel = channel_open(address, r->url.tls, r->url.ca_file,
                              (struct channel_events){on_data, drop, r});
    r->silent_s = 0;
    r->received = 0;
    timer_start(r->watchdog, 1000, 1000);
}

static void send_pending(struct redis *r, struct resp_command command, struct pending *p)
{
    list_append(&r->pending, &p->link);
    resp_write_take(channel_output(r->channel), &command);
    p->end = channel_offered(r->channel);
}

static void send_command(struct redis *r, struct resp_command command, redis_reply_fn on_reply,
                         void *arg)
{
    struct pending *p = mem_new(1, sizeof *p);
    p->on_reply = on_reply;
    p->arg = arg;
    send_pending(r, command, p);
}

static void ignore_reply(void *arg, const redisReply *reply)
{
    (void)arg;
    (void)reply;
}

static void keep_digest(void *arg, const redisReply *reply)
{
    struct redis *r = arg;
    if (reply && r->digest_count < MAX_SCRIPTS)
        text_copy_printable(r->digests[r->digest_count++], SHA1_HEX_SIZE, resp_span(reply));
}

static void on_greeted(void *arg, const redisReply *hello)
{
    struct redis *r = arg;
    if (!hello)
        return;
    if (strtol(resp_text(resp_field(hello, "version")), NULL, 10) < 7) {
        drop(r, "rollq needs Redis 7 or later, or Valkey");
    } else if (span_is(resp_span(resp_field(hello, "mode")), "cluster")) {
        drop(r, "Redis Cluster is not supported");
    } else if (span_is(resp_span(resp_field(hello, "role")), "replica")) {
        drop(r, "it is a replica, and rollq needs the primary");
    } else {
        r->phase = READY;
        r->problem.kind = ERROR_NONE;
        r->retry_ms = FIRST_RETRY_MS;
        announce_change(r);
    }
}

/* Redis hangs up on a long command from a stranger, and its refusal of the password would be lost.
 */
static void on_admitted(void *arg, const redisReply *pong)
{
    struct redis *r = arg;
    if (!pong)
        return;
    if (r->url.database) {
        struct resp_command select = RESP("SELECT");
        resp_add_int(&select, r->url.database);
        send_command(r, select, ignore_reply, r);
    }
    r->digest_count = 0;
    for (const char *const *script = r->scripts; script && *script; script++)
        send_command(r, RESP("SCRIPT", "LOAD", *script), keep_digest, r);
    send_command(r, RESP("HELLO", "2"), on_greeted, r);
}

static void greet(struct redis *r, const char *address)
{
    open_channel(r, address, GREETING);
    if (r->url.password)
        send_command(r, RESP("AUTH", r->url.user ? r->url.user : "default", r->url.password),
                     ignore_reply, r);
    send_command(r, RESP("PING"), on_admitted, r);
}

static void on_master_address(void *arg, const redisReply *reply)
{
    struct redis *r = arg;
    if (resp_count(reply) == 2) {
        const char *host = resp_text(resp_at(reply, 0)), *port = resp_text(resp_at(reply, 1));
        char *address = mem_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
        greet(r, address);
        free(address);
    } else if (reply) {
        drop(r, "the sentinel knows no master of that name");
    }
}

static void connect_now(void *arg)
{
    struct redis *r = arg;
    const char *address = r->url.addresses[r->attempts++ % r->url.address_count];
    if (!r->url.master) {
        greet(r, address);
        return;
    }
    open_channel(r, address, ASKING_SENTINEL);
    const char *password = getenv("REDIS_SENTINEL_PASSWORD");
    if (password)
        send_command(r, RESP("AUTH", password), ignore_reply, r);
    send_command(r, RESP("SENTINEL", "get-master-addr-by-name", r->url.master), on_master_address,
                 r);
}

struct redis *redis_new(const char *url, const char *const *scripts, struct error *err)
{
    struct redis *r = mem_new(1, sizeof *r);
    if (!redis_url_parse(&r->url, url, err)) {
        free(r);
        return NULL;
    }
    r->scripts = scripts;
    r->retry_ms = FIRST_RETRY_MS;
    r->retry = timer_new(connect_now, r);
    r->watchdog = timer_new(check_silence, r);
    list_init(&r->pending);
    connect_now(r);
    return r;
}

void redis_free(struct redis *r)
{
    if (!r)
        return;
    close_channel(r);
    list_foreach (node, &r->pending)
        free(CONTAINER_OF(node, struct pending, link));
    timer_free(r->retry);
    timer_free(r->watchdog);
    redis_url_free(&r->url);
    free(r);
}

void redis_watch(struct redis *r, void (*on_change)(void *arg), void *arg)
{
    r->on_change = on_change;
    r->arg = arg;
}

bool redis_ready(const struct redis *r)
{
    return r->phase == READY;
}

const struct error *redis_problem(const struct redis *r)
{
    return &r->problem;
}

const char *redis_location(const struct redis *r)
{
    return r->url.shown;
}

struct resp_command redis_script(const struct redis *r, size_t script, const char *key)
{
    return RESP("EVALSHA", r->digests[script], "1", key);
}

void redis_send_take(struct redis *r, struct resp_command *command, redis_reply_fn on_reply,
                     void *arg)
{
    assert(redis_ready(r));
    send_command(r, *command, on_reply, arg);
    *command = (struct resp_command){0};
}

void redis_send_copy(struct redis *r, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size)
{
    assert(redis_ready(r));
    struct pending *p = mem_new(1, sizeof *p + size);
    p->on_reply = on_reply;
    p->arg = memcpy(p->copy, arg, size);
    send_pending(r, command, p);
}

bool redis_wait_ready(struct redis *r, struct error *err)
{
    r->changed = redis_ready(r);
    loop_run_until(&r->changed);
    if (!redis_ready(r))
        *err = r->problem;
    return redis_ready(r);
}

struct call {
    struct redis *redis;
    redisReply *reply;
    bool done;
};

static void finish_call(void *arg, const redisReply *reply)
{
    struct call *call = arg;
    call->done = true;
    if (reply) {
        call->reply = call->redis->delivering;
        call->redis->delivering = NULL;
    }
}

redisReply *redis_call(struct redis *r, struct resp_command command, struct error *err)
{
    if (!redis_wait_ready(r, err)) {
        buf_free(&command.arguments);
        return NULL;
    }
    struct call call = {.redis = r};
    redis_send_take(r, &command, finish_call, &call);
    loop_run_until(&call.done);
    if (!call.reply) {
        *err = r->problem;
    } else if (resp_is_error(call.reply)) {
        error_set(err, ERROR_FAILED, "Redis at %s says: %s", r->url.shown, call.reply->str);
        freeReplyObject(call.reply);
        call.reply = NULL;
    }
    return call.reply;
}
