/* What the command line says of a run, which wins over the file. */
#pragma once

#include "base/document.h"
#include "cli/common/flags.h"

struct run_overrides {
    const char *name, *model, *redis_url;
    const char *env_args; /* JSON. */
    int64_t max_steps;    /* 0 when it is not given. */
    struct flag_list base_urls;
    bool no_trainer;
    bool wandb; /* [wandb] is ours to apply, and not the trainer's. */
};

/* Writes `max_steps` and `env_args` into the file's tables, before those are read. */
bool run_overrides_apply(const struct run_overrides *o, struct document *file, struct error *err);
