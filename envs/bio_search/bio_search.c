/* Bio-Search level 2: questions about PubMedQA's abstracts that take tools to answer. */
#include <strings.h>

#include "envs/bio_search/examples.h"
#include "envs/bio_search/sample.h"
#include "envs/bio_search/tools.h"

enum { DEFAULT_SEED = 42, DEFAULT_TURNS = 10, MAX_TURNS = 1000 };

#define HUB_PATH "pqa_labeled/train-00000-of-00001.parquet"

static const struct data_table PAPERS = {
    .paths = (const char *const[]){"ori_pqal.json", "data/ori_pqal.json", HUB_PATH, NULL},
    .hub = {.repo = "qiaojin/PubMedQA",
            .path = HUB_PATH,
            .sha256 = "3d56bd1abc11884579ecc3aab9dd3cdfce8b7cf54715daeca93b8022b7be231c"},
    .sample = sample_jsonl,
};

struct bio_search {
    uint64_t seed;
    bool expose_decision;
    struct corpus corpus;
    struct bio_tools *tools; /* NULL until the corpus has been loaded or thawed. */
};

static double correct_answer(const struct attempt *attempt)
{
    struct span given = attempt->answer, gold = attempt->gold;
    return attempt->has_answer && given.size == gold.size &&
           strncasecmp(given.data, gold.data, gold.size) == 0;
}

/* A NULL `tool` counts them all. */
static double count_calls(const struct attempt *attempt, const char *tool)
{
    size_t count = 0;
    for (size_t i = 0; i < attempt->completion->count; i++) {
        const struct message *message = &attempt->completion->messages[i];
        for (size_t j = 0; j < message->call_count; j++)
            count += !tool || span_is(buf_span(&message->calls[j].name), tool);
    }
    return (double)count;
}

static double num_turns(const struct attempt *attempt)
{
    return (double)attempt->replies->count;
}

static double total_calls(const struct attempt *attempt)
{
    return count_calls(attempt, NULL);
}

static double search_calls(const struct attempt *attempt)
{
    return count_calls(attempt, BIO_SEARCH_TOOL);
}

static double abstract_calls(const struct attempt *attempt)
{
    return count_calls(attempt, BIO_ABSTRACT_TOOL);
}

static double mesh_calls(const struct attempt *attempt)
{
    return count_calls(attempt, BIO_MESH_TOOL);
}

static const struct reward REWARDS[] = {
    {.name = "correct_answer", .weight = 1, .measure = correct_answer},
    {.name = "num_turns", .measure = num_turns},
    {.name = "total_tool_calls", .measure = total_calls},
    {.name = BIO_SEARCH_TOOL "_calls", .measure = search_calls},
    {.name = BIO_ABSTRACT_TOOL "_calls", .measure = abstract_calls},
    {.name = BIO_MESH_TOOL "_calls", .measure = mesh_calls},
};

static void open_env(struct env *env, struct fields *args)
{
    struct bio_search *bio = env->state;
    bio->seed = (uint64_t)fields_int(args, "seed", DEFAULT_SEED, 0, INT64_MAX);
    bio->expose_decision = fields_bool(args, "expose_decision", true);
    env->max_turns = (unsigned)fields_int(args, "max_turns", DEFAULT_TURNS, 1, MAX_TURNS);
    env->max_examples[ENV_TRAIN] = env_read_limit(args, "num_train_examples");
    env->max_examples[ENV_EVAL] = env_read_limit(args, "num_eval_examples");
    env->tools = bio_tools_define(bio->expose_decision);
    env->rubric.parser = (struct parser){.think = THINK_OPTIONAL, .extract = EXTRACT_BOXED};
    for (size_t i = 0; i < COUNT_OF(REWARDS); i++)
        rubric_add(&env->rubric, REWARDS[i]);
}

static void close_env(struct env *env)
{
    struct bio_search *bio = env->state;
    bio_tools_free(bio->tools);
    corpus_free(&bio->corpus);
}

static void ready_tools(struct bio_search *bio)
{
    corpus_finish(&bio->corpus);
    bio->tools = bio_tools_new(&bio->corpus, bio->expose_decision);
}

static bool load(struct env *env, enum env_split split, struct example_sink *sink,
                 struct error *err)
{
    struct bio_search *bio = env->state;
    if (!bio->tools) {
        if (!data_read(&env->data, &PAPERS, corpus_add_row, &bio->corpus, err)) {
            corpus_free(&bio->corpus);
            return false;
        }
        ready_tools(bio);
    }
    struct questions questions = questions_draw(&bio->corpus, bio->seed, split);
    bool ok = bio_examples_emit(&bio->corpus, &questions, sink, err);
    free(questions.items);
    return ok;
}

static void freeze(const struct env *env, struct buf *out)
{
    const struct bio_search *bio = env->state;
    corpus_write(&bio->corpus, out);
}

static bool thaw(struct env *env, struct span corpus, struct error *err)
{
    struct bio_search *bio = env->state;
    if (!data_read_text("corpus.jsonl", corpus, corpus_add_row, &bio->corpus, err))
        return false;
    ready_tools(bio);
    return true;
}

static enum env_status call_tool(struct env *env, const struct tool_call *call,
                                 struct env_exchange *exchange, struct buf *result,
                                 struct error *err)
{
    (void)exchange, (void)err;
    const struct bio_search *bio = env->state;
    bio_tools_call(bio->tools, call, result);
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
