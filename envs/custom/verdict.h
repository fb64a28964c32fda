/* Reads a judge's reply as a number. It would rather fail than guess. */
#pragma once

#include "envs/scoring/pattern.h"

struct verdict_reader {
    json_t *verdicts; /* Values by word, or NULL if only numbers count. */
    bool reads_numbers;
    double lowest, highest;
    struct pattern *own; /* The user's, or NULL. */
    struct pattern *line, *opening, *closing;
};

/* Reads `verdicts`, `scale` and `pattern`. */
struct verdict_reader verdict_reader_open(struct fields *f);
void verdict_reader_free(struct verdict_reader *r);

/* `err` gives the remedy, and not the reply. */
bool verdict_read(const struct verdict_reader *r, struct span reply, double *value,
                  struct error *err);
