/* Bio-Search level 2: questions about PubMedQA's abstracts that take tools to answer. */
#include "base/text.h"
#include "envs/bio_search/examples.h"
#include "envs/bio_search/tools.h"

enum { DEFAULT_SEED = 42, DEFAULT_TURNS = 10, MAX_TURNS = 1000 };

struct bio_search {
    uint64_t seed;
    struct bio_tools tools;
};

static double correct_answer(const struct attempt *attempt)
{
    return attempt_gives(attempt, attempt->gold, text_equal_any_case);
}

static double search_calls(const struct attempt *attempt)
{
    return attempt_count_calls(attempt, BIO_SEARCH_TOOL);
}

static double abstract_calls(const struct attempt *attempt)
{
    return attempt_count_calls(attempt, BIO_ABSTRACT_TOOL);
}

static double mesh_calls(const struct attempt *attempt)
{
    return attempt_count_calls(attempt, BIO_MESH_TOOL);
}

static const struct reward REWARDS[] = {
    {.name = "correct_answer", .weight = 1, .measure = correct_answer},
    {.name = "num_turns", .measure = reward_turns},
    {.name = "total_tool_calls", .measure = reward_tool_calls},
    {.name = BIO_SEARCH_TOOL "_calls", .measure = search_calls},
    {.name = BIO_ABSTRACT_TOOL "_calls", .measure = abstract_calls},
    {.name = BIO_MESH_TOOL "_calls", .measure = mesh_calls},
};

static void open_env(struct env *env, struct fields *args)
{
    struct bio_search *bio = env->state;
    bio->seed = (uint64_t)fields_int(args, "seed", DEFAULT_SEED, 0, INT64_MAX);
    bio->tools.expose_decision = fields_bool(args, "expose_decision", true);
    env->max_turns = (unsigned)fields_int(args, "max_turns", DEFAULT_TURNS, 1, MAX_TURNS);
    env_read_split_limits(env, args);
    env->tools = bio_tools_define(&bio->tools);
    env->rubric.parser = (struct parser){.think = THINK_OPTIONAL, .extract = EXTRACT_BOXED};
    for (size_t i = 0; i < COUNT_OF(REWARDS); i++)
        rubric_add(&env->rubric, REWARDS[i]);
}

static void close_env(struct env *env)
{
    struct bio_search *bio = env->state;
    corpus_free(&bio->tools.corpus);
}

static bool load(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err)
{
    struct bio_search *bio = env->state;
    if (!corpus_load(&bio->tools.corpus, &env->data, err))
        return false;
    struct questions questions = questions_draw(&bio->tools.corpus, bio->seed, split);
    bool ok = bio_examples_emit(&bio->tools.corpus, &questions, sink, err);
    free(questions.items);
    return ok;
}

static void freeze(const struct env *env, struct buf *out)
{
    const struct bio_search *bio = env->state;
    corpus_freeze(&bio->tools.corpus, out);
}

static bool thaw(struct env *env, struct span corpus, struct error *err)
{
    struct bio_search *bio = env->state;
    return corpus_thaw(&bio->tools.corpus, corpus, err);
}

static enum env_status call_tool(struct episode *e, const struct tool_call *call,
                                 struct buf *result, __attribute__((unused)) struct error *err)
{
    const struct bio_search *bio = e->env->state;
    bio_tools_call(&bio->tools, call, result);
    return ENV_DONE;
}

const struct env_type BIO_SEARCH_TYPE = {
    .name = "bio-search-l2",
    .summary = "Search and compare PubMed abstracts with tools",
    .state_size = sizeof(struct bio_search),
    .open = open_env,
    .load = load,
    .close = close_env,
    .freeze = freeze,
    .thaw = thaw,
    .call_tool = call_tool,
};
