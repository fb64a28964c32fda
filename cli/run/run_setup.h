/* What `rollq run` and `rollq broker` share: their flags, and making a file into a run in Redis. */
#pragma once

#include "base/redis.h"
#include "cli/run/run_file.h"

enum { RUN_FLAG_COUNT = 12 };

struct run_arguments {
    const char *path;
    struct run_overrides overrides;
    const char *bind, *keys, *http;
    bool check, insecure, log_json;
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

/* Creates the run, or makes sure that the one in Redis is the same. The caller frees the result. */
struct settings *run_create_or_resume(struct run_file *file, struct redis *redis,
                                      struct error *err);
