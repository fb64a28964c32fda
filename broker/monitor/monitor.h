/* What the broker serves at --http: its metrics, its readiness and the status page. */
#pragma once

#include "base/net/exporter.h"
#include "broker/monitor/broker_state.h"

struct monitor;

struct monitor_options {
    struct exporter *exporter;
    const struct settings *settings;
    const char *redis_url; /* The monitor has its own connection, so as never to hold up polls. */
    struct broker_state (*read_state)(void *arg);
    void *arg;
};

/* NULL when there is no exporter; the other functions accept that. The pointers are borrowed. */
struct monitor *monitor_new(const struct monitor_options *options);

/* May run the loop, so it is not for use inside a callback. */
void monitor_free(struct monitor *m);

void monitor_take_entry(struct monitor *m, const struct ledger_entry *entry);
