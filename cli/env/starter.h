/* The files in starter/, from which a user begins an environment. */
#pragma once

#include "base/error.h"

/* Writes those of one kind to the new folder `name`, and prints their paths and what to try. */
bool starter_write(const char *name, bool is_python, struct error *err);
