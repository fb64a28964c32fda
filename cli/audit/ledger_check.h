/* Checks that every task has one outcome, and that examples were used as the schedule drew them. */
#pragma once

#include "cli/audit/audit.h"

/* Faults are counted in the audit. */
void check_ledger(struct audit *a);
