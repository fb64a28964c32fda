/* The broker's metrics. The counters start with the process, as Prometheus expects. */
#pragma once

#include "base/metrics.h"
#include "broker/monitor/sight.h"

struct tally {
    const struct settings *settings;
    struct source_tally {
        uint64_t outcomes[OUTCOMES];
        uint64_t rollouts;
        double reward;
    } sources[SETTINGS_MAX_SOURCES];
    struct histogram staleness;
};

void tally_begin(struct tally *t, const struct settings *settings);
void tally_take_entry(struct tally *t, const struct ledger_entry *entry);
void tally_write(const struct tally *t, const struct sight *sight, struct buf *out);
