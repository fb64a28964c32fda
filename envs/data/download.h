/* One blocking download, with a progress line. Private to envs/data/. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct download {
    const char *url;
    const char *label;  /* For the progress line. */
    const char *token;  /* Sent to the URL's own host and port only; may be NULL. */
    const char *sha256; /* May be NULL. */
};

/* Follows redirects, and starts afresh a few times after a failure that may pass. `out` is an empty
 * file, and on success has been flushed. `status` is that of the last reply, or 0. */
bool download_to(const struct download *download, FILE *out, long *status, struct error *err);
