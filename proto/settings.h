/* A run's settings, as stored in Redis and read by broker, workers and tools.
 *
 * The fields are the rows of settings.def. The JSON form is complete: defaults are filled in when
 * the run file is read. What may change on resume is in its `tuning` table, but for `env_key`. */
#pragma once

#include "proto/settings_fields.h"

/* From the stored form. */
struct settings *settings_parse(struct span text, struct error *err);
void settings_free(struct settings *s);

/* For a new run, from what its run file says. With tokens, unset sampling becomes neutral. */
struct settings *settings_new(const json_t *wanted, struct error *err);

/* For a run that goes on: `stored`, with what may change taken from `wanted`. Any other difference
 * is an error that names it. What a source's data determines is compared only if `wanted` has it.
 */
struct settings *settings_resume(const struct settings *stored, const json_t *wanted,
                                 struct error *err);

/* Letters, digits, '.', '_' and '-'. */
bool settings_check_name(const char *name, struct error *err);

static inline int64_t settings_total_groups(const struct settings *s)
{
    return (s->max_steps - s->start_step) * s->groups_per_step;
}

/* The last step that `delivered` groups fill. */
static inline int64_t settings_full_step(const struct settings *s, int64_t delivered)
{
    return s->start_step + delivered / s->groups_per_step;
}
