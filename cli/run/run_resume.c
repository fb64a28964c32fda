#include "cli/run/run_resume.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "broker/schedule.h"
#include "proto/store/create.h"

enum { RETRY_MS = 200 };

static bool has_room_for(const struct settings *s, int64_t delivered, struct error *err)
{
    return delivered <= settings_total_groups(s) ||
           error_invalid(err,
                         "the run \"%s\" is already past max_steps; raise that, or first run "
                         "`rollq rewind %s %" PRId64 "`",
                         s->name, s->name, s->max_steps);
}

static enum amend_answer amend(const struct run_state *seen, struct settings_change *change,
                               struct redis *redis, struct error *err)
{
    struct settings *s = change->settings;
    struct amendment a = {.seen = seen, .change = change};
    cursor_resume(&a.cursor, seen->settings, &seen->cursor);
    cursor_restart_mix(&a.cursor);
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        a.first_rounds[kind] = schedule_first_round(s, (enum source_kind)kind);
    int64_t full_step;
    enum amend_answer answer = store_amend_run(redis, &a, &full_step, err);
    if (answer != AMEND_DONE)
        return answer;
    s->origin.amendments++;
    s->origin.has_first_defaults = false;
    for (size_t i = 0; i < json_array_size(change->amended); i++)
        log_info("amended from step %" PRId64 ": %s", full_step + 1,
                 json_string_value(json_array_get(change->amended, i)));
    return answer;
}

/* Sets `*s` unless it fails, or the run is in the hands of another for now. */
static bool try_resume(const struct run_data *data, const struct run_file *file, bool may_amend,
                       struct redis *redis, struct settings **s, uint64_t *lease_ms,
                       struct error *err)
{
    struct run_state seen;
    if (!store_read_state(redis, json_text_at(file->settings, "name"), &seen, err))
        return false;
    *lease_ms = seen.settings->lease_ms;
    struct settings_change change;
    enum amend_answer answer = AMEND_FAILED;
    if (settings_change_make(&change, seen.settings, file->settings, may_amend, err) &&
        has_room_for(change.settings, seen.header.delivered, err)) {
        bool is_amended = json_array_size(change.amended);
        if (is_amended && seen.has_broker)
            answer = AMEND_BUSY;
        else if (run_data_upload(data, file, seen.settings, change.settings, change.source_of,
                                 redis, err))
            answer = is_amended ? amend(&seen, &change, redis, err) : AMEND_DONE;
    }
    if (answer == AMEND_DONE) {
        for (void *at = json_object_iter(change.ignored); at;
             at = json_object_iter_next(change.ignored, at))
            log_warning("%s has no effect on this run, which was made without it; pass --amend to "
                        "apply it",
                        json_object_iter_key(at));
        *s = change.settings;
        change.settings = NULL;
    }
    settings_change_free(&change);
    run_state_free(&seen);
    return answer != AMEND_FAILED;
}

struct settings *run_resume(const struct run_data *data, const struct run_file *file,
                            bool may_amend, struct redis *redis, struct error *err)
{
    struct settings *s = NULL;
    uint64_t started_ms = clock_ms(), lease_ms;
    while (try_resume(data, file, may_amend, redis, &s, &lease_ms, err) && !s) {
        if (clock_ms() - started_ms > lease_ms) {
            error_set(err, ERROR_INVALID,
                      "the run \"%s\" cannot be amended while a broker serves it; stop that broker "
                      "and any standby first",
                      json_text_at(file->settings, "name"));
            break;
        }
        uv_sleep(RETRY_MS);
    }
    return s;
}
