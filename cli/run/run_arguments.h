/* What `rollq run` and `rollq broker` share: their flags, and checking those with the file. */
#pragma once

#include "cli/run/run_file.h"

enum { RUN_FLAG_COUNT = 15 };

struct run_arguments {
    const char *path;
    struct run_overrides overrides;
    const char *bind, *keys, *http;
    bool amend, check, insecure, log_json;
    struct operand operands[2];
    struct flag flags[RUN_FLAG_COUNT + 1];
};

/* Clears `a`, and points its tables of operands and flags at it. */
void run_arguments_init(struct run_arguments *a);

/* The flag, else [redis], else $REDIS_URL, else NULL. */
const char *run_redis_url(const struct run_arguments *a, const struct run_file *file);

/* The flag, else [broker], else NULL. */
const char *run_bind_address(const struct run_arguments *a, const struct run_file *file);

/* Refuses either of those if it is malformed, and an address that would let strangers in. */
bool run_check_addresses(const struct run_arguments *a, const struct run_file *file,
                         struct error *err);

bool run_require_endpoints(const struct run_file *file, struct error *err);

/* For --check. Loads data that is on this machine, and prints what the run would be. */
bool run_check(const struct run_arguments *a, struct run_file *file, struct error *err);
