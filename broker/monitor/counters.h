/* The broker's metrics. The counters start with the process, as Prometheus expects. */
#pragma once

#include "base/metrics.h"
#include "broker/monitor/broker_state.h"
#include "broker/monitor/follower.h"

struct counters {
    const struct settings *settings;
    struct source_counters {
        uint64_t outcomes[OUTCOMES];
        uint64_t rollouts;
        double reward;
    } sources[SETTINGS_MAX_SOURCES];
    struct histogram staleness;
};

void counters_begin(struct counters *c, const struct settings *settings);
void counters_take_entry(struct counters *c, const struct ledger_entry *entry);
void counters_write(const struct counters *c, const struct broker_state *state, struct buf *out);

/* The workers of `rollq run` serve nothing themselves, so the broker gives the run's sums. */
void counters_write_totals(const struct follower *f, struct buf *out);
