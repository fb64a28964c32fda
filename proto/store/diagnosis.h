/* The findings of a run, from its series. */
#pragma once

#include "proto/store/series.h"

/* Adds the rows that diagnosis_make needs. */
void diagnosis_want(struct series_rows *rows, const struct settings *s, int64_t series_start,
                    int64_t full_step);

/* A new list of {env, kind, finding, text}. */
json_t *diagnosis_make(const struct series_rows *rows, const struct settings *s);
