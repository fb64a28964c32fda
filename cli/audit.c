/* rollq audit */
#include <inttypes.h>
#include <stdio.h>

#include "cli/audit/ledger_check.h"
#include "cli/audit/stream_check.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"

static void print_counts(const struct books *b)
{
    const struct settings *s = b->settings;
    printf("Run %s: %" PRIu64 " tasks admitted\n", s->name, b->next_seq - 1);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        printf("  %-10s %" PRId64 "\n", OUTCOME_NAMES[outcome], b->outcomes[outcome]);
    printf("  %-10s %zu\n", "open", resp_count(run_state_part(&b->state, RUN_OPEN_TASKS)) / 2);
    int64_t trimmed_steps = run_state_number(&b->state, "trimmed") - s->start_step;
    printf("Training groups: %" PRId64 " checked in the stream, %" PRId64 " trimmed", b->in_stream,
           trimmed_steps > 0 ? trimmed_steps * s->groups_per_step : 0);
    if (b->rewinds)
        printf(", %" PRId64 " discarded by %" PRId64 " rewind%s", b->discarded, b->rewinds,
               b->rewinds == 1 ? "" : "s");
    putchar('\n');
    if (s->paced)
        printf("Staleness: at most %" PRId64 " step%s, against a bound of %" PRId64 "\n",
               b->max_staleness, b->max_staleness == 1 ? "" : "s", s->max_off_policy_steps);
}

static void audit(const struct visit *v, void *arg, struct error *err)
{
    (void)arg;
    struct books b;
    if (!books_open(&b, v->redis, v->run, err))
        return;
    if (check_ledger(&b, err) && check_streams(&b, err)) {
        print_counts(&b);
        if (b.faults)
            error_set(err, ERROR_FAILED, "the audit found %" PRId64 " fault%s", b.faults,
                      b.faults == 1 ? "" : "s");
        else
            puts("The audit is clean: no gap, no duplicate and no broken bound.");
    }
    books_close(&b);
}

int command_audit(int argc, char **argv)
{
    const struct usage usage = {
        .command = "audit",
        .summary = "Reconciles a run's schedule, ledger and streams, and counts each outcome.\n"
                   "Exits 1 on a gap, a duplicate or a broken staleness bound.",
        .example = "rollq audit bio",
    };
    return visit_command(usage, argc, argv, audit, NULL);
}
