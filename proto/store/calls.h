/* For this folder alone: a run's keys and scripts. docs/stream-format.md lists the keys. */
#pragma once

#include "base/net/redis.h"
#include "proto/format.h"
#include "proto/settings.h"

enum store_script {
    STORE_COMMIT,
    STORE_BROKER,
    STORE_CREATE,
    STORE_REWIND,
    STORE_ANNOUNCE,
    STORE_INSPECT,
    STORE_FIND_GROUP,
    STORE_SERIES,
    STORE_SEARCH,
    STORE_AMEND,
    STORE_UPKEEP,
};

/* Numbered as above, and ending with NULL. */
const char *const *store_script_texts(void);

struct store_key {
    char text[256];
};

/* "rollq:{RUN}:NAME". */
struct store_key store_key(const char *run, const char *name);

/* A client whose home is the run's node. As redis_new. */
struct redis *store_client(const char *url, const char *run, const char *const *scripts,
                           struct error *err);

struct redis_confirmation store_confirmation(const struct settings *s);

/* Data is stored under its fingerprint, so writing it twice, or at once, is harmless. */
struct store_key store_env_key(const char *run, const struct source *source);
struct store_key store_examples_key(const char *run, const struct source *source);

/* A call of one of the scripts on `run`; add its arguments. */
struct resp_command store_script(const struct redis *redis, enum store_script script,
                                 const char *run);

/* Blocks, as redis_call does. `arguments` ends with NULL. */
redisReply *store_call_script(struct redis *redis, enum store_script script, const char *run,
                              const char *const *arguments, struct error *err);

/* The start of a call to upkeep.lua. */
struct resp_command store_upkeep(const struct redis *redis, const struct settings *s,
                                 const char *operation);

struct resp_command store_get_hash(const char *run, const char *name);

/* The index of the name that `reply` holds, or 0. */
size_t store_choice(const redisReply *reply, const char *const *names, size_t count);

/* Redis's words if `reply` is an error, otherwise NULL. */
const char *store_refusal(const redisReply *reply);

void store_add_field(struct resp_command *command, const char *name, int64_t value);

/* Adds the fields of the run's hash that may change when the run is resumed. */
void store_add_tuning(struct resp_command *command, const struct settings *s);

/* Both read the whole of a run's hash, and fail if it is empty or of another format. */
bool store_check_format(const char *run, const redisReply *hash, struct error *err);
struct settings *store_parse_settings(const char *run, const redisReply *hash, struct error *err);
