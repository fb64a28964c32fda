#include "broker/stall_watch.h"

#include <inttypes.h>

enum { REMEMBERED_DRAWS = 100, FAILURES_BEFORE_STOP = 20 };

void stall_watch_note_draw(struct stall_watch *w, uint32_t source, int64_t open)
{
    struct source_watch *own = &w->sources[source];
    if (++own->drawn > 2 * (open + REMEMBERED_DRAWS)) {
        own->drawn /= 2;
        own->failed /= 2;
    }
}

static bool note_filtered(struct stall_watch *w, const struct settings *s, enum ending ending,
                          struct error *why)
{
    w->all_right += ending == ENDING_ALL_RIGHT;
    w->all_wrong += ending == ENDING_ALL_WRONG;
    w->all_unparsable += ending == ENDING_ALL_UNPARSABLE;
    w->all_alike += ending == ENDING_ALL_ALIKE;
    int64_t count = w->all_right + w->all_wrong + w->all_unparsable + w->all_alike;
    return count < s->max_filtered_in_a_row ||
           error_fail(why,
                      "%" PRId64 " groups in a row were filtered (%" PRId64 " all wrong, %" PRId64
                      " all right, %" PRId64 " all unparsable, %" PRId64
                      " all partly right); change the model, the data or "
                      "max_tokens, or turn off online_difficulty_filtering",
                      count, w->all_wrong, w->all_right, w->all_unparsable, w->all_alike);
}

/* By environment, so that one cannot vanish from a mix while the others fill the steps. */
static bool note_failed(struct source_watch *own, const struct settings *s,
                        const struct ledger_entry *entry, struct error *why)
{
    const char *env = s->sources[entry->source].name;
    if (entry->ending == ENDING_TOO_LONG) {
        own->too_long++;
        return own->too_long < s->max_filtered_in_a_row ||
               error_fail(why,
                          "%" PRId64
                          " prompts in a row of %s were too long for the model's context; "
                          "serve a longer context, lower max_tokens or use shorter examples",
                          own->too_long, env);
    }
    own->failed++;
    return own->failed < FAILURES_BEFORE_STOP || 2 * own->failed <= own->drawn ||
           error_fail(why,
                      "more than half of the recent examples have failed in %s, the last with: %s",
                      env, entry->reason);
}

bool stall_watch_note_outcome(struct stall_watch *w, const struct settings *s,
                              const struct ledger_entry *entry, struct error *why)
{
    struct source_watch *own = &w->sources[entry->source];
    if (entry->outcome == OUTCOME_FAILED)
        return note_failed(own, s, entry, why);
    if (entry->outcome == OUTCOME_FILTERED) {
        own->too_long = 0;
        return note_filtered(w, s, entry->ending, why);
    }
    if (entry->outcome == OUTCOME_DELIVERED)
        own->too_long = w->all_right = w->all_wrong = w->all_unparsable = w->all_alike = 0;
    return true;
}
