/* A run's place in Redis: its keys and its scripts. docs/stream-format.md lists the keys. */
#pragma once

#include "base/net/redis.h"
#include "proto/settings.h"

enum { STORE_FORMAT = 1 };

enum store_script {
    STORE_COMMIT,
    STORE_BROKER,
    STORE_CREATE,
    STORE_REWIND,
    STORE_ANNOUNCE,
    STORE_INSPECT
};

/* A client that loads the scripts, numbered as above. */
struct redis *store_connect(const char *url, struct error *err);

const char *store_script_text(enum store_script script);

struct store_key {
    char text[256];
};

/* "rollq:{RUN}:NAME". */
struct store_key store_key(const char *run, const char *name);

/* Data is stored under its fingerprint, so writing it twice, or at once, is harmless. */
struct store_key store_env_key(const char *run, const struct source *source);
struct store_key store_examples_key(const char *run, const struct source *source);

/* A call of one of the scripts on `run`; add its arguments. */
struct resp_command store_script(const struct redis *redis, enum store_script script,
                                 const char *run);

/* Adds the fields of the run's hash that may change when the run is resumed. */
void store_add_tuning(struct resp_command *command, const struct settings *s);

/* Reads the `format` and `settings` fields of a run's hash. */
struct settings *store_read_settings(const char *run, const redisReply *format,
                                     const redisReply *settings, struct error *err);
