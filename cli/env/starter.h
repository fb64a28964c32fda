/* The files in starter/, from which a user begins an environment. */
#pragma once

#include "base/error.h"

/* Writes them to the new folder `name`, and prints their paths. */
bool starter_write(const char *name, struct error *err);
