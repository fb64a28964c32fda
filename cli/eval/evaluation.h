/* Runs the rollouts that a tally still lacks. Each is an engine group of its own, so that an error
 * costs one rollout, and they exist only while they run. */
#pragma once

#include "cli/eval/archive.h"
#include "cli/target/target.h"

struct evaluation_options {
    const struct target *target;
    struct tally *tally;
    struct archive *archive; /* NULL when nothing is saved. */
    size_t concurrency;
    bool adapts; /* To the servers' metrics, up to `concurrency`. */
    double outage_seconds;
    bool in_groups; /* The rollouts of an example are scored together. */
    bool verbose;
};

/* Blocks. Fails if it had to stop early. Either way `*seconds` is the time taken, with any before
 * a resume. `err` must start out clear. */
bool evaluation_run(const struct evaluation_options *options, double *seconds, struct error *err);
