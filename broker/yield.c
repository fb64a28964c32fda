#include "broker/yield.h"

#include <inttypes.h>

#include "base/text.h"

enum { REMEMBERED_DRAWS = 100, FAILURES_BEFORE_STOP = 20 };

void yield_note_draw(struct yield *y, int64_t open)
{
    if (++y->drawn > 2 * (open + REMEMBERED_DRAWS)) {
        y->drawn /= 2;
        y->failed /= 2;
    }
}

static bool check_barren(const struct yield *y, int64_t max_barren, struct error *why)
{
    int64_t count = y->all_right + y->all_wrong + y->all_unparsable + y->too_long;
    if (count < max_barren)
        return true;
    if (count == y->too_long)
        return error_fail(why,
                          "%" PRId64 " prompts in a row were too long for the model's context; "
                          "serve a longer context, lower max_tokens or use shorter examples",
                          count);
    return error_fail(why,
                      "%" PRId64 " groups in a row were dropped (%" PRId64 " all wrong, %" PRId64
                      " all right, %" PRId64 " all unparsable, %" PRId64 " too long); change the "
                      "model, the data or max_tokens, or turn off online_difficulty_filtering",
                      count, y->all_wrong, y->all_right, y->all_unparsable, y->too_long);
}

bool yield_note_outcome(struct yield *y, const struct ledger_entry *entry, int64_t max_barren,
                        struct error *why)
{
    struct span reason = span_of(entry->reason);
    if (entry->outcome == OUTCOME_DELIVERED) {
        *y = (struct yield){.drawn = y->drawn, .failed = y->failed};
    } else if (entry->outcome == OUTCOME_FILTERED) {
        y->all_right += span_is(reason, REASON_ALL_RIGHT);
        y->all_wrong += span_is(reason, REASON_ALL_WRONG);
        y->all_unparsable += span_is(reason, REASON_ALL_UNPARSABLE);
    } else if (entry->outcome == OUTCOME_FAILED && text_starts_with(reason, REASON_TOO_LONG)) {
        y->too_long++;
    } else if (entry->outcome == OUTCOME_FAILED) {
        y->failed++;
        if (y->failed >= FAILURES_BEFORE_STOP && 2 * y->failed > y->drawn)
            return error_fail(
                why, "more than half of the recent examples have failed, the last with: %s",
                entry->reason);
    }
    return check_barren(y, max_barren, why);
}
