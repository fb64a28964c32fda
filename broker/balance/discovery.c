#include "broker/balance/discovery.h"

#include "base/log.h"
#include "base/net/lookup.h"
#include "base/net/loop.h"
#include "base/net/url.h"

enum { PERIOD_MS = 2000 };

struct followed {
    struct discovery *discovery;
    const char *url;
    char *host;
    struct lookup *lookup;
    bool has_failed, has_overflowed; /* And said so. */
};

struct discovery {
    struct balancer *balancer;
    void (*on_change)(void *arg);
    void *arg;
    struct timer *timer;
    size_t count;
    struct followed each[];
};

static void on_found(void *arg, const char *const *addresses, size_t count, const char *failure)
{
    struct followed *f = arg;
    struct discovery *d = f->discovery;
    f->lookup = NULL;
    if (failure && !f->has_failed)
        log_warning("%s has no address (%s); its replicas stay as they were", f->host, failure);
    f->has_failed = failure;
    if (failure)
        return;
    uint64_t changes = d->balancer->changes;
    size_t left_out = balancer_set_addresses(d->balancer, f->url, addresses, count);
    if (left_out && !f->has_overflowed)
        log_warning("%zu addresses of %s get no work, since a run has at most %d replicas",
                    left_out, f->host, WIRE_MAX_REPLICAS);
    f->has_overflowed = left_out;
    if (changes == d->balancer->changes)
        return;
    log_info("%s stands for %zu replica%s", f->url, count, count == 1 ? "" : "s");
    d->on_change(d->arg);
}

static void on_timer(void *arg)
{
    struct discovery *d = arg;
    for (struct followed *f = d->each; f < d->each + d->count; f++)
        if (!f->lookup)
            f->lookup = lookup_start(f->host, on_found, f);
}

struct discovery *discovery_new(struct balancer *balancer, const json_t *base_urls,
                                void (*on_change)(void *arg), void *arg)
{
    size_t count = json_array_size(base_urls);
    struct discovery *d = mem_new(1, sizeof *d + count * sizeof d->each[0]);
    *d = (struct discovery){balancer, on_change, arg, timer_new(on_timer, d), count};
    for (size_t i = 0; i < count; i++) {
        const char *url = json_string_value(json_array_get(base_urls, i));
        d->each[i] = (struct followed){.discovery = d, .url = url, .host = url_host(url)};
    }
    timer_start(d->timer, 0, PERIOD_MS);
    return d;
}

void discovery_free(struct discovery *d)
{
    if (!d)
        return;
    for (struct followed *f = d->each; f < d->each + d->count; f++) {
        lookup_cancel(f->lookup);
        free(f->host);
    }
    timer_free(d->timer);
    free(d);
}
