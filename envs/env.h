/* An environment: examples, and the episodes that are played on them.
 *
 * It has two lives. A command opens it, checks its services, loads its examples and freezes it into
 * a run. A worker thaws and warms it and plays its episodes, and needs no file but the user's code.
 * `rollq eval` plays them in the first life. frozen.c has the stored form, and env.c the rest. */
#pragma once

#include "base/fields.h"
#include "base/sha256.h"
#include "envs/episode.h"
#include "envs/example.h"

/* The built-in environments, from index 0. Returns false past the last. */
bool env_describe(size_t index, const char **name, const char **summary);

/* What a user may name an environment or a metric. */
#define ENV_NAME_RULE "1 to 64 letters, digits, '.', '_' or '-'"
bool env_is_valid_name(const char *name);

/* Finds the environment that `id` names, a built-in one, a TOML or Python file, or else a Python
 * package, and checks `args`, which it closes; problems go to `args->err`. Paths are relative to
 * `folder`. Loads no data. */
struct env *env_open(const char *id, struct fields *args, const char *folder);
void env_free(struct env *env);

/* The proper spelling, without owner or version. */
const char *env_name(const struct env *env);

/* Whether a TOML file defines it. */
bool env_is_custom(const struct env *env);

/* Whether it runs in a host. */
bool env_is_hosted(const struct env *env);
bool env_id_is_hosted(const char *id);

/* Whether its episodes are its own, and not a chat that a rubric scores. It then has no parser, and
 * a prompt may be known only once an episode has started. */
bool env_has_own_episode(const struct env *env);

/* Whether an episode may hold something outside this process until it is closed. */
bool env_keeps_state(const struct env *env);

/* The fingerprint of its code, or NULL. Known after env_check_scorers. */
const char *env_code_version(const struct env *env);

/* Whether a score may depend on the rest of the group. Known after env_check_scorers. */
bool env_scores_groups(const struct env *env);

/* The argument that says where a service is, and so may change on resume, or NULL. */
const char *env_url_arg(const struct env *env);

/* That argument's value, as it was given or as env_check_services chose it; or NULL. */
json_t *env_url(const struct env *env);

/* Whether env_load may download. */
bool env_downloads(const struct env *env);

/* Whether a reply with the gold answer must have a `correctness` of 1. */
bool env_has_gold(const struct env *env);

/* The name of the metric that says whether the answer is right, or NULL if none is known to. */
const char *env_correctness_metric(const struct env *env);

/* Whether env_write_reply can only guess at the form that the parser wants. */
bool env_guesses_form(const struct env *env);

/* Whether scoring may be slow, or cost money. */
bool env_is_costly(const struct env *env);

/* Whether env_score finishes without a call. */
bool env_scores_at_once(const struct env *env);

/* Whether an answer can now be compared with the gold one, with no service and no user's code. */
bool env_compares_for_free(const struct env *env);

/* `env` with no rewards but the one that says whether an answer is right, at weight 0, and any
 * other comparisons with the gold answer that pay. It borrows everything from `env`, and serves
 * only to score; release it with free(). */
struct env *env_correctness_view(const struct env *env);

/* What a reply must hold to have an answer: "\\boxed", an opening tag, or NULL. Free it. */
char *env_required_mark(const struct env *env);

/* Whether a reply with no think block has no answer. */
bool env_requires_thought(const struct env *env);

/* Warns if `max_turns` is above 1, and nothing can follow the first reply. */
void env_warn_of_idle_turns(const struct env *env, unsigned max_turns);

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

/* The part of that which scoring needs. For a hosted one, this starts the host. */
bool env_check_scorers(struct env *env, struct error *err);

/* Appends everything a worker needs besides the examples, any corpus included. Call it after
 * env_load. The bytes hold no path and no secret, and are the same for the same data and
 * arguments. */
void env_freeze(const struct env *env, struct buf *out);

/* `allowed` has the worker's --allow flags, and ends with NULL or is NULL. */
struct env *env_thaw(struct span frozen, const char *const *allowed, struct error *err);

/* Appends the values of --allow that a worker on this machine needs. */
void env_list_code(const struct env *env, json_t *allowances);

/* Starts the processes of one that was thawed. If it has any it returns true, and calls `on_ready`
 * later, unless it is freed first. */
bool env_warm(struct env *env, env_ready_fn on_ready, void *arg);

/* For one with an env_url_arg, before env_check_services: if that argument is not given, it keeps
 * the choice in `earlier`, which env_freeze wrote. */
void env_recall(struct env *env, struct span earlier);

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

const struct episode_type *env_episode_type(const struct env *env);

/* Appends what the model is told to `result`. A mistake of the model's, such as broken arguments
 * or an unknown tool, is ENV_DONE with a short error as the result. Of `e`, it uses `env`,
 * `exchange` and `state`. */
enum env_status env_call_tool(struct episode *e, const struct tool_call *call, struct buf *result,
                              struct error *err);

/* Scores member `index`; for member 0 it also asks the rewards that take the whole group. Needs no
 * env_load: it reads only the example and the rollouts. */
enum env_status env_score(struct env *env, const json_t *example,
                          const struct stopped_rollout *group, size_t size, size_t index,
                          struct env_exchange *exchange, struct error *err);

/* Appends a reply in the form that the rubric asks for, giving each of the `count` answers. */
void env_write_reply(const struct env *env, const char *thought, const char *const *answers,
                     size_t count, struct buf *out);
