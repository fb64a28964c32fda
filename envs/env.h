/* An environment: examples, tools and a rubric.
 *
 * It has two lives. A command opens it, loads its examples and freezes it into a run. A worker
 * thaws it, runs its tools and scores with it, and needs no file to do so.
 *
 * An example is a JSON object with `prompt` (a list of chat messages), `answer` (a string) and
 * `info` (an object). */
#pragma once

#include "base/chat.h"
#include "base/fields.h"
#include "base/net/http.h"
#include "base/sha256.h"

struct env;

enum env_split { ENV_TRAIN, ENV_EVAL };

/* The built-in environments, from index 0. Returns false past the last. */
bool env_describe(size_t index, const char **name, const char **summary);

/* What a user may name an environment or a metric. */
#define ENV_NAME_RULE "1 to 64 letters, digits, '.', '_' or '-'"
bool env_is_valid_name(const char *name);

/* Finds the environment that `id` names, a built-in one or a TOML file, and checks `args`, which it
 * closes; problems go to `args->err`. Paths are relative to `folder`. Loads no data. */
struct env *env_open(const char *id, struct fields *args, const char *folder);
void env_free(struct env *env);

/* The proper spelling, without owner or version. */
const char *env_name(const struct env *env);

/* Whether a TOML file defines it. */
bool env_is_custom(const struct env *env);

/* The argument that says where a service is, and so may change on resume, or NULL. */
const char *env_url_arg(const struct env *env);

/* Whether env_load may download. */
bool env_downloads(const struct env *env);

/* Whether a reply with the gold answer must have a `correctness` of 1. */
bool env_has_gold(const struct env *env);

/* Returning false stops the loading, and the callback sets `err`. The example is borrowed. */
typedef bool (*env_example_fn)(void *arg, json_t *example, struct error *err);

/* Passes every example of `split` to `on_example`, always in the same order. Blocks, and may
 * download. A split with no examples is an error. Afterwards the tools are ready. */
bool env_load(struct env *env, enum env_split split, env_example_fn on_example, void *arg,
              struct error *err);

/* A new list of the first `count` examples that env_load gives, or NULL. It reads little more than
 * these need, so bad data elsewhere goes unnoticed. A `count` of -1 reads and checks it all. */
json_t *env_load_first(struct env *env, enum env_split split, int64_t count, struct error *err);

/* Checks that what the environment will call during rollouts is set up and answers, and learns
 * the tools of any tool server. Blocks. Call it before any rollout, and before env_freeze. */
bool env_check_services(struct env *env, struct error *err);

/* The part of that which scoring needs. */
bool env_check_scorers(struct env *env, struct error *err);

/* Appends everything a worker needs besides the examples, any corpus included. Call it after
 * env_load. The bytes hold no path and no secret, and are the same for the same data and
 * arguments. */
void env_freeze(const struct env *env, struct buf *out);
struct env *env_thaw(struct span frozen, struct error *err);

/* As env_freeze, when env_check_services or env_load has failed: the tools or the corpus are then
 * those in `earlier`, which env_freeze wrote. */
void env_refreeze(const struct env *env, struct span earlier, bool has_tools, bool has_corpus,
                  struct buf *out);

/* A digest of what shapes the data: all of `frozen`, which env_freeze wrote, except how services
 * are reached. */
void env_fingerprint(const struct env *env, struct span frozen, char hex[SHA256_HEX_SIZE]);

/* OpenAI tool definitions, or NULL if there are none. Borrowed. */
json_t *env_tools(const struct env *env);

/* The default limit on model replies in a rollout. */
unsigned env_max_turns(const struct env *env);

/* Tools and scorers open no socket. One that needs a remote service returns ENV_CALL; the engine
 * makes the request, and calls it again with the same arguments and the reply. The engine itself
 * retries timeouts, refused connections, 429, 5xx and the like, so those are never passed on. */
enum env_status {
    ENV_DONE,
    ENV_CALL,
    ENV_FAILED, /* The rollout gets no reward; `err` says why. */
};

/* Zeroed before the first call for each tool call and each scoring, and reset after the last. */
struct env_exchange {
    const struct http_reply *reply; /* In: NULL the first time. */
    unsigned stage;                 /* The environment's own bookmark. */
    struct http_request request;    /* Out. Its strings must last until the next call. */
    struct buf body;                /* Out: storage that `request.body` may point into. */
    unsigned max_concurrent;        /* Out: requests to this URL at once, from one process. */
    void *memory;                   /* The environment's own heap block, or NULL. */
};

/* Frees `body` and `memory`, and zeroes the rest. */
void env_exchange_reset(struct env_exchange *exchange);

/* Appends what the model is told to `result`. A mistake of the model's, such as broken arguments
 * or an unknown tool, is ENV_DONE with a short error as the result. */
enum env_status env_call_tool(struct env *env, const struct tool_call *call,
                              struct env_exchange *exchange, struct buf *result, struct error *err);

enum { ENV_MAX_METRICS = 32 };

/* Starts as {0}, and keeps its contents between the calls of one scoring. */
struct score {
    double reward;
    double correctness; /* The metric that says whether the answer is right. */
    bool has_answer;    /* Whether the parser found one. */
    struct buf parsed;  /* Its `data` is NULL if the parser gave no text. The caller frees it. */
    size_t metric_count;
    struct metric metrics[ENV_MAX_METRICS];
};

/* Needs no env_load: it reads only the example and the completion. */
enum env_status env_score(struct env *env, const json_t *example,
                          const struct transcript *completion, struct env_exchange *exchange,
                          struct score *score, struct error *err);

/* Appends a reply in the form that the rubric asks for, giving each of the `count` answers. */
void env_write_reply(const struct env *env, const char *thought, const char *const *answers,
                     size_t count, struct buf *out);
