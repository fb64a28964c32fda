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
    printf("Run %s: %" PRIu64 " tasks admitted\n", s->name, a->next_seq - 1);
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        printf("  %-10s %" PRId64 "\n", OUTCOME_NAMES[outcome], a->outcomes[outcome]);
    printf("  %-10s %zu\n", "open", a->state.open.count);
    int64_t trimmed_steps = a->state.header.trimmed - s->start_step;
    printf("Training groups: %" PRId64 " checked in the stream, %" PRId64 " trimmed", a->in_stream,
           trimmed_steps > 0 ? trimmed_steps * s->groups_per_step : 0);
    size_t amendments = json_array_size(a->amendments);
    if (a->rewinds || amendments)
        printf(", %" PRId64 " discarded by ", a->discarded);
    if (a->rewinds)
        printf("%" PRId64 " rewind%s%s", a->rewinds, a->rewinds == 1 ? "" : "s",
               amendments ? " and " : "");
    if (amendments)
        printf("%zu amendment%s", amendments, amendments == 1 ? "" : "s");
    putchar('\n');
    if (a->skipped)
        printf("Pools: %" PRId64 " draws of an easy or hard example were skipped\n", a->skipped);
    for (size_t i = 0; i < amendments; i++)
        print_amendment(json_array_get(a->amendments, i));
    if (s->paced)
        printf("Staleness: at most %" PRId64 " step%s, against a bound of %" PRId64 "\n",
               a->max_staleness, a->max_staleness == 1 ? "" : "s", s->max_off_policy_steps);
}

static void audit_run(const struct run_connection *c, void *arg, struct error *err)
{
    (void)arg;
    struct audit a;
    if (!audit_open(&a, c->redis, c->run, err))
        return;
    if (check_ledger(&a, err) && check_streams(&a, err)) {
        print_counts(&a);
        if (a.faults)
            error_set(err, ERROR_FAILED, "the audit found %" PRId64 " fault%s", a.faults,
                      a.faults == 1 ? "" : "s");
        else
            puts("The audit is clean: no gap, no duplicate and no broken bound.");
    }
    audit_close(&a);
}

int command_audit(int argc, char **argv)
{
    const struct usage usage = {
        .command = "audit",
        .summary = "Reconciles a run's schedule, ledger and streams, and counts each outcome.\n"
                   "Exits 1 on a gap, a duplicate or a broken staleness bound.",
        .example = "rollq audit bio",
    };
    return run_command(usage, argc, argv, audit_run, NULL);
}
