/* rollq audit */
#include "cli/inspect/audit.h"

#include "cli/commands.h"
#include "cli/inspect/visit.h"

static bool audit(struct visit *v, void *arg, struct error *err)
{
    (void)arg;
    return audit_run(v->redis, v->run, err);
}

int command_audit(int argc, char **argv)
{
    struct visit v;
    visit_init(&v);
    const struct usage usage = {
        .command = "audit",
        .summary = "Reconciles a run's schedule, ledger and streams, and counts each outcome.\n"
                   "Exits 1 on a gap, a duplicate or a broken staleness bound.",
        .example = "rollq audit bio",
        .operands = (const struct operand[]){{.name = "RUN", .text = &v.run}, {0}},
        .flags = v.flags,
    };
    int status;
    return flags_parse(&usage, argc, argv, &status) ? visit_run(&v, audit, NULL) : status;
}
