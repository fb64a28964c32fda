#include "broker/monitor/monitor.h"

#include "base/log.h"
#include "broker/monitor/counters.h"
#include "broker/monitor/site.h"
#include "proto/store/store.h"

struct monitor {
    struct monitor_options options;
    struct counters counters;
    struct redis *redis;
    struct follower *follower;
    struct site *site;
};

static void write_metrics(void *arg, struct buf *out)
{
    struct monitor *m = arg;
    struct broker_state state = m->options.read_state(m->options.arg);
    counters_write(&m->counters, &state, out);
    if (broker_state_is_active(&state) && m->follower->totals)
        counters_write_totals(m->follower, out);
}

static const char *unreadiness(void *arg)
{
    struct monitor *m = arg;
    struct broker_state state = m->options.read_state(m->options.arg);
    if (broker_state_is_active(&state))
        return NULL;
    return state.role == ROLE_STANDBY ? "standing by" : "starting";
}

static bool serve(void *arg, struct httpd_request *request)
{
    struct monitor *m = arg;
    struct broker_state state = m->options.read_state(m->options.arg);
    return site_serve(m->site, request, &state);
}

struct monitor *monitor_new(const struct monitor_options *options)
{
    struct exporter *exporter = options->exporter;
    if (!exporter)
        return NULL;
    struct monitor *m = mem_new(1, sizeof *m);
    m->options = *options;
    counters_begin(&m->counters, options->settings);
    struct error none; /* Only a bad URL fails, and the broker has connected with this one. */
    m->redis = store_connect(options->redis_url, options->settings->name, &none);
    m->follower = follower_new(m->redis, options->settings);
    m->site = site_new(m->redis, m->follower, exporter_is_local(exporter));
    exporter_set_source(exporter, &(struct exporter_source){write_metrics, unreadiness, serve, m});
    log_info("the status page is at %s/%s", exporter_url(exporter),
             site_is_closed(m->site) ? " (set ROLLQ_HTTP_TOKEN to read transcripts there)" : "");
    return m;
}

void monitor_take_entry(struct monitor *m, const struct ledger_entry *entry)
{
    if (m)
        counters_take_entry(&m->counters, entry);
}

void monitor_free(struct monitor *m)
{
    if (!m)
        return;
    exporter_set_source(m->options.exporter, NULL);
    redis_free(m->redis);
    follower_free(m->follower);
    site_free(m->site);
    free(m);
}
