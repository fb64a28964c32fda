#include "envs/bio_search/examples.h"

#include <inttypes.h>

#include "base/log.h"
#include "envs/bio_search/topic.h"

static const char SYSTEM_PROMPT[] =
    "You answer questions about a collection of PubMed abstracts. Look the facts up with the "
    "tools; do not guess. Then give your final answer in \\boxed{}: yes, no or a whole number.";

static const char *const TYPE_NAMES[] = {
    [SECTION_EXISTS] = "section_exists", [MESH_OVERLAP] = "mesh_overlap",
    [DECISION_MATCH] = "decision_match", [CONTEXT_COUNT] = "context_count",
    [SEARCH_SECTION] = "search_section",
};

static void write_question(struct buf *out, const struct corpus *corpus, const struct question *q)
{
    struct buf topic = {0};
    switch (q->type) {
    case SECTION_EXISTS:
        buf_printf(out, "Does the abstract of the paper \"%s\" have a section labelled %s?",
                   json_string_value(q->paper->title), q->section);
        break;
    case SEARCH_SECTION:
        topic_write(corpus, q->paper, &topic);
        buf_printf(out,
                   "Find the paper about \"%s\". Does its abstract have a section labelled %s?",
                   buf_text(&topic), q->section);
        break;
    case MESH_OVERLAP:
    case DECISION_MATCH:
        buf_printf(out, "Do the papers with PMID %" PRId64 " and PMID %" PRId64 " %s?",
                   q->paper->pmid, q->other->pmid,
                   q->type == MESH_OVERLAP
                       ? "share at least one MeSH term"
                       : "reach the same decision (yes, no or maybe) on their research questions");
        break;
    case CONTEXT_COUNT:
        buf_printf(out, "How many paragraphs does the abstract with PMID %" PRId64 " have?",
                   q->paper->pmid);
        break;
    case QUESTION_TYPE_COUNT:
        abort();
    }
    buf_add_text(out, q->type == CONTEXT_COUNT ? " Put the number in \\boxed{}."
                                               : " Put yes or no in \\boxed{}.");
    buf_free(&topic);
}

static json_t *describe(const struct question *q)
{
    json_t *pmids = mem_check(json_array());
    json_array_append_new(pmids, json_sprintf("%" PRId64, q->paper->pmid));
    if (q->other)
        json_array_append_new(pmids, json_sprintf("%" PRId64, q->other->pmid));
    return mem_check(json_pack("{ss so ss*}", "type", TYPE_NAMES[q->type], "pmids", pmids,
                               "section", q->section));
}

static bool emit(const struct corpus *corpus, const struct question *q, struct example_sink *sink,
                 struct error *err)
{
    struct buf text = {0}, answer = {0};
    write_question(&text, corpus, q);
    json_t *prompt = prompt_of(SYSTEM_PROMPT, buf_span(&text));
    if (q->type == CONTEXT_COUNT)
        buf_printf(&answer, "%zu", json_array_size(q->paper->paragraphs));
    else
        buf_add_text(&answer, q->yes ? "yes" : "no");
    bool ok = example_emit_take(sink, prompt, buf_span(&answer), describe(q), err);
    buf_free(&text);
    buf_free(&answer);
    return ok;
}

static void warn_of_missing_types(const struct questions *questions)
{
    bool has_type[QUESTION_TYPE_COUNT] = {0};
    for (size_t i = 0; i < questions->count; i++)
        has_type[questions->items[i].type] = true;
    for (size_t type = 0; type < QUESTION_TYPE_COUNT; type++)
        if (!has_type[type])
            log_warning("the papers in `data` are too few or too alike for balanced %s questions",
                        TYPE_NAMES[type]);
}

bool bio_examples_emit(const struct corpus *corpus, const struct questions *questions,
                       struct example_sink *sink, struct error *err)
{
    warn_of_missing_types(questions);
    for (size_t i = 0; i < questions->count; i++)
        if (!emit(corpus, &questions->items[i], sink, err))
            return false;
    return true;
}
