/* The rows of a CSV or TSV file, with every cell as text. Private to envs/data/. */
#pragma once

#include <stdio.h>

#include "envs/data/row_sink.h"

/* Rows are numbered from the header, leaving out empty ones. */
bool csv_read(FILE *in, bool prefer_tab, struct row_sink *sink);
