/* The summary of an evaluation, for people. */
#pragma once

#include "cli/eval/tally.h"

/* To standard output. */
void report_print(const struct tally *t, double seconds);

/* `folder` is where it was saved, or NULL. */
void report_print_json(const struct tally *t, double seconds, const char *folder);
