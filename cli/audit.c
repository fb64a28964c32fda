/* rollq audit */
#include <inttypes.h>
#include <stdio.h>

#include "cli/audit/ledger_check.h"
#include "cli/audit/stream_check.h"
#include "cli/commands.h"
#include "cli/inspect/run_command.h"

static void print_amendment(const json_t *amendment)
{
    printf("Amended after step %" PRId64 ":\n",
           (int64_t)json_integer_value(json_array_get(amendment, 0)));
    char *changes = span_dup(json_span(json_array_get(amendment, 1))), *rest = changes;
    for (const char *line; (line = strsep(&rest, "\n"));)
        printf("  %s\n", line);
    free(changes);
}

static void print_counts(const struct audit *a)
{
    const struct settings *s = a->settings;
    const struct accounts *sums = &a->accounts;
    for (size_t i = 0; i < json_array_size(sums->faults); i++)
        printf("FAULT: %s\n", json_string_value(json_array_get(sums->faults, i)));
    printf("Run %s: %" PRIu64 " tasks admitted\n", s->name, sums->next_seq - 1);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        printf("  %-10s %" PRId64 "\n", OUTCOME_NAMES[outcome], sums->outcomes[outcome]);
    printf("  %-10s %zu\n", "open", a->state.open.count);
    int64_t trimmed_steps = a->state.header.trimmed - s->start_step;
    printf("Training groups: %" PRId64 " checked in the stream, %" PRId64 " trimmed", a->in_stream,
           trimmed_steps > 0 ? trimmed_steps * s->groups_per_step : 0);
    size_t amendments = json_array_size(sums->amendments);
    if (sums->rewinds || amendments)
        printf(", %" PRId64 " discarded by ", sums->discarded);
    if (sums->rewinds)
        printf("%" PRId64 " rewind%s%s", sums->rewinds, sums->rewinds == 1 ? "" : "s",
               amendments ? " and " : "");
    if (amendments)
        printf("%zu amendment%s", amendments, amendments == 1 ? "" : "s");
    putchar('\n');
    const struct run_header *run = &a->state.header;
    if (run->ledger_cut)
        printf("Ledger: the %" PRId64 " entries up to step %" PRId64 " were checked and then cut\n",
               run->ledger_cut, run->ledger_step);
    if (run->evals_trimmed >= 0)
        printf("Evaluations: the rounds up to step %" PRId64 " were trimmed\n", run->evals_trimmed);
    if (a->skipped)
        printf("Pools: %" PRId64 " draws of an easy or hard example were skipped\n", a->skipped);
    for (size_t i = 0; i < amendments; i++)
        print_amendment(json_array_get(sums->amendments, i));
    if (s->paced)
        printf("Staleness: at most %" PRId64 " step%s, against a bound of %" PRId64 "\n",
               sums->max_staleness, sums->max_staleness == 1 ? "" : "s", s->max_off_policy_steps);
}

static void audit_run(const struct run_connection *c, void *arg, struct error *err)
{
    (void)arg;
    struct audit a;
    if (!audit_open(&a, c->redis, c->run, err))
        return;
    check_ledger(&a);
    if (check_streams(&a, err)) {
        int64_t faults = a.accounts.fault_count;
        print_counts(&a);
        if (faults)
            error_set(err, ERROR_FAILED, "the audit found %" PRId64 " fault%s", faults,
                      faults == 1 ? "" : "s");
        else
            puts("The audit is clean: no gap, no duplicate and no broken bound.");
    }
    audit_close(&a);
}

int command_audit(int argc, char **argv)
{
    const struct usage usage = {
        .command = "audit",
        .summary = "Checks that each task of a run has one outcome, and that the streams hold\n"
                   "just the groups that were delivered. Prints the count of each outcome.\n"
                   "Exits 1 on a gap, a duplicate or a broken staleness bound.",
        .example = "rollq audit capitals",
    };
    return run_command(usage, argc, argv, audit_run, NULL);
}
