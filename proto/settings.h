/* A run's settings, as stored in Redis and read by broker, workers and tools.
 *
 * The fields are the rows of settings.def. The JSON form is complete: defaults are filled in when
 * the run file is read. What may change on resume is in its `tuning` table, but for `env_key`. */
#pragma once

#include "proto/settings_fields.h"

/* From the stored form, as text or as a value, which it keeps a reference to. */
struct settings *settings_from_json(json_t *json, struct error *err);
struct settings *settings_parse(struct span text, struct error *err);
void settings_free(struct settings *s);

/* For a new run, from what its run file says. With tokens, unset sampling becomes neutral. */
struct settings *settings_new(const json_t *wanted, struct error *err);

/* The distance between the steps at which a source has groups. */
int64_t settings_interval(const struct settings *s, size_t index);

/* The source that stands for this one where they are shown by name: itself, unless it is retired.
 */
size_t settings_namesake(const struct settings *s, size_t index);

/* Letters, digits, '.', '_' and '-'. */
bool settings_check_name(const char *name, struct error *err);

static inline bool source_serves(const struct source *source, enum source_kind kind)
{
    return source->kind == kind && !source->retired;
}

static inline bool source_is_namesake(const struct source *a, const struct source *b)
{
    return a->kind == b->kind && strcmp(a->name, b->name) == 0;
}

static inline bool settings_has_pools(const struct settings *s)
{
    return s->easy_threshold || s->hard_threshold;
}

static inline int64_t settings_total_groups(const struct settings *s)
{
    return (s->max_steps - s->start_step) * s->groups_per_step;
}

/* The last step that `delivered` groups fill. */
static inline int64_t settings_full_step(const struct settings *s, int64_t delivered)
{
    return s->start_step + delivered / s->groups_per_step;
}
