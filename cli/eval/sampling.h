/* The sampling arguments of -S, -t and -T, as one flat table for the request. */
#pragma once

#include <stdint.h>

#include "base/json.h"

struct sampling_flags {
    const char *json;   /* Wins over the other two, as in vf-eval. */
    int64_t max_tokens; /* Negative when not given. */
    double temperature; /* Likewise. */
};

json_t *sampling_from_flags(const struct sampling_flags *flags, const char *base_url,
                            struct error *err);

/* Whether two tables ask for the same, however they nest it or spell the token limit. */
bool sampling_same(json_t *a, json_t *b);
