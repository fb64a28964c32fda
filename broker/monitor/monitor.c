#include "broker/monitor/monitor.h"

#include "base/log.h"
#include "broker/monitor/tally.h"

struct monitor {
    struct monitor_options options;
    struct tally tally;
};

static void write_metrics(void *arg, struct buf *out)
{
    struct monitor *m = arg;
    struct sight sight = m->options.look(m->options.arg);
    tally_write(&m->tally, &sight, out);
}

static const char *unreadiness(void *arg)
{
    struct monitor *m = arg;
    struct sight sight = m->options.look(m->options.arg);
    if (sight_is_active(&sight))
        return NULL;
    return sight.role == ROLE_STANDBY ? "standing by" : "starting";
}

struct monitor *monitor_new(const struct monitor_options *options)
{
    if (!options->exporter)
        return NULL;
    struct monitor *m = mem_new(1, sizeof *m);
    m->options = *options;
    tally_begin(&m->tally, options->settings);
    exporter_set_source(options->exporter,
                        &(struct exporter_source){write_metrics, unreadiness, NULL, m});
    log_info("metrics are at %s/metrics", exporter_url(options->exporter));
    return m;
}

void monitor_take_entry(struct monitor *m, const struct ledger_entry *entry)
{
    if (m)
        tally_take_entry(&m->tally, entry);
}

void monitor_free(struct monitor *m)
{
    if (!m)
        return;
    exporter_set_source(m->options.exporter, NULL);
    free(m);
}
