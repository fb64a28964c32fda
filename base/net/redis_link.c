#include "base/net/redis_link.h"

#include <inttypes.h>

#include "base/net/channel.h"
#include "base/net/loop.h"
#include "base/text.h"

/* Above the 2 s that `appendfsync everysec` may take, and below the limit on silence. */
enum { CONFIRMATION_LIMIT_MS = 5000 };

struct pending {
    struct list link;
    redis_reply_fn on_reply;
    void *arg;
    uint64_t end;      /* Of the command, in the channel's bytes. */
    redisReply *reply; /* While it is unconfirmed. */
    bool was_redirected;
    max_align_t copy[]; /* What `arg` points to, if it was given with a size. */
};

static const char *const REDIRECTIONS[] = {"MOVED ", "ASK ", "TRYAGAIN", "CLUSTERDOWN", NULL};
/* These say that the server, not the command, is at fault; a new connection is the cure. */
static const char *const SERVER_FAULTS[] = {"READONLY", "LOADING", "MASTERDOWN",
                                            "NOSCRIPT", "BUSY ",   NULL};
#define UNCONFIRMED "writes are not confirmed: "

static enum redis_loss current_loss;

enum redis_loss redis_loss(void)
{
    return current_loss;
}

static bool has_code(const char *text, const char *const *codes)
{
    while (*codes && !text_starts_with(span_of(text), *codes))
        codes++;
    return *codes != NULL;
}

static struct pending *pop(struct list *list)
{
    struct list *node = list_pop(list);
    return node ? CONTAINER_OF(node, struct pending, link) : NULL;
}

static void free_pending(struct pending *p)
{
    freeReplyObject(p->reply);
    free(p);
}

static void close_channel(struct redis_link *link)
{
    channel_free(link->channel);
    link->channel = NULL;
    if (link->reader)
        redisReaderFree(link->reader);
    link->reader = NULL;
    link->is_open = link->is_ready = link->is_confirming = false;
    timer_stop(link->watchdog);
}

/* NULL unless the settings are at fault, so that waiting is unlikely to help. */
static const char *remedy_for_settings(const char *why)
{
    static const char PASSWORD[] = "give the user and password in the URL, or in REDIS_USERNAME "
                                   "and REDIS_PASSWORD";
    static const char GRANT[] = "grant the user what docs/security.md lists";
    static const char *const REMEDIES[][2] = {
        {"WRONGPASS", PASSWORD},
        {"NOAUTH", PASSWORD},
        {"NOPERM", GRANT},
        {UNCONFIRMED "NOPERM", GRANT},
        {UNCONFIRMED "ERR unknown command", "wait_aof needs Redis 7.2 or later, or Valkey"},
        {UNCONFIRMED "ERR WAITAOF cannot be used when", "wait_aof needs `appendonly yes`"},
        {CHANNEL_UNTRUSTED, "check the host's name, and name its authority in REDIS_CA_FILE"},
    };
    for (size_t i = 0; i < COUNT_OF(REMEDIES); i++)
        if (text_starts_with(span_of(why), REMEDIES[i][0]))
            return REMEDIES[i][1];
    return NULL;
}

static void explain(struct redis_link *link, const char *why)
{
    const char *remedy = remedy_for_settings(why);
    enum error_kind kind = remedy ? ERROR_INVALID : ERROR_FAILED;
    link->is_unsettled = has_code(why, REDIRECTIONS);
    if (link->is_unsettled)
        remedy = "the cluster is moving keys or replacing a node, and if that lasts, `redis-cli "
                 "--cluster check` says why";
    else if (!remedy && text_starts_with(span_of(why), UNCONFIRMED))
        remedy = "check its replicas and disks, or change wait_replicas or wait_aof under [redis]";
    else if (!remedy)
        remedy = "check that it is running and that the URL is right";
    bool is_elsewhere = strcmp(link->address, link->url->addresses[0]) != 0;
    error_set(&link->problem, kind, "cannot use Redis at %s%s%s: %s; %s", link->url->shown,
              is_elsewhere ? ", node " : "", is_elsewhere ? link->address : "", why, remedy);
}

static void lose(struct redis_link *link, const char *why, enum redis_loss loss)
{
    explain(link, why);
    close_channel(link);
    link->closed_ms = clock_ms();
    /* A callback may open the link again. */
    struct list lost;
    list_init(&lost);
    for (struct pending *p; (p = pop(&link->unconfirmed)) || (p = pop(&link->pending));)
        list_append(&lost, &p->link);
    for (struct pending *p; (p = pop(&lost));) {
        current_loss = p->was_redirected ? REDIS_REDIRECTED : loss;
        if (p->on_reply)
            p->on_reply(p->arg, NULL);
        free_pending(p);
    }
    link->on_close(link->arg, why);
}

void redis_link_close(struct redis_link *link, const char *why)
{
    lose(link, why, REDIS_GIVEN_UP);
}

static void on_cut(void *link, const char *why)
{
    lose(link, why, REDIS_CUT);
}

/* Takes `p`, which is in no list. */
static void deliver(struct redis_link *link, struct pending *p)
{
    redisReply *outer = link->delivering;
    link->delivering = p->reply;
    if (p->on_reply)
        p->on_reply(p->arg, p->reply);
    p->reply = link->delivering;
    link->delivering = outer;
    free_pending(p);
}

redisReply *redis_link_take_reply(struct redis_link *link)
{
    redisReply *reply = link->delivering;
    link->delivering = NULL;
    return reply;
}

/* Replies come in order, so it covers every command that has been answered. */
static void on_confirmation(void *arg, const redisReply *reply)
{
    struct redis_link *link = arg;
    if (!reply)
        return;
    link->is_confirming = false;
    const struct redis_confirmation *wanted = &link->confirmation;
    int64_t replicas = resp_int(wanted->aof ? resp_at(reply, 1) : reply, 0);
    char *why = NULL;
    if (resp_is_error(reply))
        why = mem_printf(UNCONFIRMED "%s", resp_text(reply));
    else if (wanted->aof && resp_int(resp_at(reply, 0), 0) < 1)
        why = mem_strdup(UNCONFIRMED "its disk is too slow");
    else if (replicas < wanted->replicas)
        why = mem_printf(UNCONFIRMED "%" PRId64 " of %" PRId64 " replicas have them", replicas,
                         wanted->replicas);
    if (why)
        redis_link_close(link, why);
    free(why);
    for (struct pending *p; (p = pop(&link->unconfirmed));)
        deliver(link, p);
}

/* One is asked for at a time, as each holds up the commands behind it. */
static void await_confirmation(struct redis_link *link, struct pending *p)
{
    list_append(&link->unconfirmed, &p->link);
    if (link->is_confirming)
        return;
    link->is_confirming = true;
    struct resp_command wait = link->confirmation.aof ? RESP("WAITAOF", "1") : RESP("WAIT");
    resp_add_int(&wait, link->confirmation.replicas);
    resp_add_int(&wait, CONFIRMATION_LIMIT_MS);
    redis_link_send(link, wait, on_confirmation, link, 0);
}

static void take_reply(struct redis_link *link, redisReply *reply)
{
    const char *error = resp_is_error(reply) ? resp_text(reply) : NULL;
    struct pending *p =
        list_empty(&link->pending) ? NULL : CONTAINER_OF(link->pending.next, struct pending, link);
    bool is_confirmation = p && p->on_reply == on_confirmation;
    if (p && error)
        p->was_redirected = has_code(error, REDIRECTIONS);
    if (!p || p->was_redirected ||
        (error && !is_confirmation && (!link->is_ready || has_code(error, SERVER_FAULTS)))) {
        redis_link_close(link, resp_text(reply));
        freeReplyObject(reply);
        return;
    }
    pop(&link->pending);
    link->answered = p->end;
    p->reply = reply;
    if (!is_confirmation && (link->confirmation.replicas || link->confirmation.aof))
        await_confirmation(link, p);
    else
        deliver(link, p);
}

/* hiredis would keep a buffer the size of a large reply until more arrives. */
static bool read_reply(struct redis_link *link, void **reply)
{
    enum { MAX_KEPT_BYTES = 1 << 20 };
    bool is_large = link->reader->len > MAX_KEPT_BYTES;
    bool ok = redisReaderGetReply(link->reader, reply) == REDIS_OK;
    if (*reply && is_large && !link->reader->len) {
        redisReaderFree(link->reader);
        link->reader = mem_check(redisReaderCreate());
    }
    return ok;
}

static void on_data(void *arg, struct span data)
{
    struct redis_link *link = arg;
    link->silent_s = 0;
    redisReaderFeed(link->reader, data.data, data.size);
    while (link->reader) {
        void *reply = NULL;
        if (!read_reply(link, &reply))
            redis_link_close(link, "the server there does not speak Redis's protocol");
        else if (reply)
            take_reply(link, reply);
        else
            break;
    }
}

/* Counts ticks rather than reading the clock, so that our own freeze is not blamed on Redis. */
static void check_silence(void *arg)
{
    struct redis_link *link = arg;
    uint64_t before = link->received;
    link->received = channel_received(link->channel);
    /* No answer is due while a slow link is still carrying the oldest command. */
    bool is_owed = !list_empty(&link->pending) &&
                   (link->received <= before ||
                    before >= CONTAINER_OF(link->pending.next, struct pending, link)->end);
    link->silent_s = is_owed ? link->silent_s + 1 : 0;
    if (link->silent_s > link->silence_limit_s)
        on_cut(link, "it does not answer");
}

void redis_link_open(struct redis_link *link, const char *address)
{
    close_channel(link);
    snprintf(link->address, sizeof link->address, "%s", address);
    link->is_open = true;
    link->reader = mem_check(redisReaderCreate());
    link->channel = channel_open(address, link->url->tls, link->url->ca_file,
                                 (struct channel_events){on_data, on_cut, link});
    link->silence_limit_s = REDIS_SILENCE_LIMIT_S;
    link->confirmation = (struct redis_confirmation){0};
    link->silent_s = 0;
    link->received = link->answered = 0;
    timer_start(link->watchdog, 1000, 1000);
}

void redis_link_log_in(struct redis_link *link)
{
    const struct redis_url *url = link->url;
    if (url->password)
        redis_link_send(link, RESP("AUTH", url->user ? url->user : "default", url->password), NULL,
                        NULL, 0);
}

void redis_link_set_ready(struct redis_link *link)
{
    link->is_ready = true;
    link->is_unsettled = false;
    link->problem.kind = ERROR_NONE;
}

void redis_link_send(struct redis_link *link, struct resp_command command, redis_reply_fn on_reply,
                     const void *arg, size_t size)
{
    struct pending *p = mem_new(1, sizeof *p + size);
    p->on_reply = on_reply;
    p->arg = size ? memcpy(p->copy, arg, size) : (void *)arg;
    list_append(&link->pending, &p->link);
    resp_write_take(channel_output(link->channel), &command);
    p->end = channel_offered(link->channel);
}

uint64_t redis_link_backlog(const struct redis_link *link)
{
    return link->is_open ? channel_offered(link->channel) - link->answered : 0;
}

void redis_link_init(struct redis_link *link, const struct redis_url *url,
                     void (*on_close)(void *arg, const char *why), void *arg)
{
    *link = (struct redis_link){.url = url, .on_close = on_close, .arg = arg};
    link->watchdog = timer_new(check_silence, link);
    list_init(&link->pending);
    list_init(&link->unconfirmed);
}

void redis_link_free(struct redis_link *link)
{
    close_channel(link);
    for (struct pending *p; (p = pop(&link->unconfirmed)) || (p = pop(&link->pending));)
        free_pending(p);
    timer_free(link->watchdog);
}
