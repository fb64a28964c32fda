/* The findings of a run, from its series. */
#pragma once

#include "proto/store/series.h"
#include "proto/store/state.h"

/* Adds the rows that diagnosis_make needs. */
void diagnosis_want(struct series_rows *rows, const struct settings *s,
                    const struct run_header *run, int64_t full_step);

/* A new list of {env, kind, finding, text}. */
json_t *diagnosis_make(const struct series_rows *rows, const struct settings *s);
