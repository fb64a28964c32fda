/* Bio-Search's tools, for a TOML environment. */
#include "envs/tool_source.h"
#include "envs/bio_search/tools.h"

struct bio_source {
    struct data_source papers;
    struct bio_tools tools;
};

static bool open_source(void *state, struct fields *table, const char *folder)
{
    struct bio_source *s = state;
    s->papers = data_source_from_args(table, folder);
    s->tools.expose_decision = fields_bool(table, "expose_decision", true);
    return s->papers.kind == DATA_HUB;
}

static void close_source(void *state)
{
    struct bio_source *s = state;
    corpus_free(&s->tools.corpus);
    data_source_free(&s->papers);
}

static json_t *list(void *state, __attribute__((unused)) struct error *err)
{
    return bio_tools_define(&((struct bio_source *)state)->tools);
}

static enum env_status call_tool(void *state, __attribute__((unused)) void *session,
                                 const struct tool_call *call,
                                 __attribute__((unused)) struct env_exchange *exchange,
                                 struct buf *result, __attribute__((unused)) struct error *err)
{
    bio_tools_call(&((struct bio_source *)state)->tools, call, result);
    return ENV_DONE;
}

static bool load(void *state, struct error *err)
{
    struct bio_source *s = state;
    return corpus_load(&s->tools.corpus, &s->papers, err);
}

static void freeze(const void *state, struct buf *out)
{
    corpus_freeze(&((const struct bio_source *)state)->tools.corpus, out);
}

static bool thaw(void *state, struct span corpus, struct error *err)
{
    return corpus_thaw(&((struct bio_source *)state)->tools.corpus, corpus, err);
}

const struct tool_source_type BIO_SEARCH_TOOLS = {
    .name = "bio_search",
    .state_size = sizeof(struct bio_source),
    .open = open_source,
    .close = close_source,
    .list = list,
    .call = call_tool,
    .load = load,
    .freeze = freeze,
    .thaw = thaw,
};
