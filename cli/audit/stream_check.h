/* Checks that the streams hold the groups that the ledger recorded, and no others. */
#pragma once

#include "cli/audit/audit.h"

/* Follows check_ledger. Faults are counted in the audit. Fails if the streams cannot be read, or
 * the run was rewound meanwhile. */
bool check_streams(struct audit *a, struct error *err);
