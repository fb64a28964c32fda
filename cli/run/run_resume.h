/* Brings a stored run into line with its run file, or says why it cannot be. */
#pragma once

#include "cli/run/run_data.h"

/* `data` is the file's, loaded. An amendment waits for a dead broker's lock to lapse. Returns the
 * settings with which the run goes on; the caller frees them. */
struct settings *run_resume(const struct run_data *data, const struct run_file *file,
                            bool may_amend, struct redis *redis, struct error *err);
