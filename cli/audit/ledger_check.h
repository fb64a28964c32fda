/* Checks that every task has one outcome, that examples were used as the schedule drew them, and
 * that deliveries fill the steps in order, within the staleness bound. */
#pragma once

#include "cli/audit/audit.h"

/* Faults are counted in the audit. Fails only if the ledger cannot be read. */
bool check_ledger(struct audit *a, struct error *err);
