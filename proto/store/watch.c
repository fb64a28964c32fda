#include "proto/store/watch.h"

#include "base/log.h"
#include "base/text.h"
#include "proto/store/calls.h"

/* Below the connection's limit on silence. */
static const char BLOCK_MS[] = "10000";

struct watch {
    struct redis *redis;
    const char *run;
    void (*on_change)(void *arg, bool urgent);
    void *arg;
    bool is_armed, is_refused;
};

struct watch *watch_new(const char *url, const char *run, void (*on_change)(void *arg, bool urgent),
                        void *arg)
{
    struct error impossible;
    struct watch *w = mem_new(1, sizeof *w);
    struct redis *redis = store_client(url, run, NULL, &impossible);
    *w = (struct watch){.redis = mem_check(redis), .run = run, .on_change = on_change, .arg = arg};
    return w;
}

void watch_free(struct watch *w)
{
    if (w)
        redis_free(w->redis);
    free(w);
}

static void on_reply(void *arg, const redisReply *streams)
{
    struct watch *w = arg;
    w->is_armed = false;
    w->is_refused = resp_is_error(streams) && text_starts_with(resp_span(streams), "NOPERM");
    if (w->is_refused)
        log_warning("Redis does not allow XREAD, so the broker polls; grant its user +xread");
    struct span first = resp_span(resp_at(resp_at(streams, 0), 0));
    w->on_change(w->arg, span_is(first, store_key(w->run, "news").text));
}

void watch_arm(struct watch *w, const char *news_id, const char *ledger_id)
{
    if (w->is_armed || w->is_refused || !redis_ready(w->redis))
        return;
    struct resp_command command =
        RESP("XREAD", "COUNT", "1", "BLOCK", BLOCK_MS, "STREAMS", store_key(w->run, "news").text,
             store_key(w->run, "ledger").text, news_id, ledger_id);
    redis_send_take(w->redis, &command, on_reply, w);
    w->is_armed = true;
}

bool watch_is_armed(const struct watch *w)
{
    return w->is_armed;
}
