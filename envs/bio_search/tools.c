#include "envs/bio_search/tools.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "envs/env_type.h"

enum { MAX_RESULTS = 5, STUB_BYTES = 120, MAX_ARGUMENT_BYTES = 1 << 16 };

static json_t *define(const char *name, const char *purpose, const char *parameter,
                      const char *meaning)
{
    return mem_check(json_pack("{ss s{ss ss s{ss s{s{ss ss}} s[s]}}}", "type", "function",
                               "function", "name", name, "description", purpose, "parameters",
                               "type", "object", "properties", parameter, "type", "string",
                               "description", meaning, "required", parameter));
}

json_t *bio_tools_define(const struct bio_tools *tools)
{
    static const char PMID[] = "The paper's PubMed ID.";
    const char *abstract = tools->expose_decision
                               ? "Get a paper's abstract, section labels, MeSH terms, number of "
                                 "paragraphs and final decision."
                               : "Get a paper's abstract, section labels, MeSH terms and number of "
                                 "paragraphs.";
    return mem_check(json_pack(
        "[ooo]",
        define(BIO_SEARCH_TOOL, "Find papers. Returns the PMIDs of the best five, best first.",
               "query", "A title, or words about the topic."),
        define(BIO_ABSTRACT_TOOL, abstract, "pmid", PMID),
        define(BIO_MESH_TOOL, "Get a paper's MeSH terms.", "pmid", PMID)));
}

static void open_reply(struct buf *out, const struct paper *paper, const char *first_key)
{
    buf_printf(out, "{\"pmid\":\"%" PRId64 "\",\"%s\":", paper->pmid, first_key);
}

static void write_hit(struct buf *out, const struct paper *paper, uint32_t score)
{
    struct span title = json_span(paper->title);
    struct buf stub = {0};
    buf_add_span(&stub, text_cut(title, STUB_BYTES));
    buf_add_text(&stub, stub.size < title.size ? "..." : "");
    open_reply(out, paper, "question_stub");
    json_write_string(out, buf_span(&stub));
    buf_printf(out, ",\"relevance_score\":%" PRIu32 ".%03" PRIu32 "}", score / BM25_SCORE_UNIT,
               score % BM25_SCORE_UNIT);
    buf_free(&stub);
}

static void write_abstract(struct buf *out, const struct paper *paper, bool expose_decision)
{
    struct buf text = {0};
    size_t count = json_array_size(paper->paragraphs);
    for (size_t i = 0; i < count; i++) {
        buf_add_text(&text, i ? "\n\n" : "");
        buf_add_span(&text, json_span(json_array_get(paper->paragraphs, i)));
    }
    open_reply(out, paper, "abstract");
    json_write_string(out, buf_span(&text));
    buf_free(&text);
    buf_add_text(out, ",\"section_labels\":");
    json_write(out, paper->labels);
    buf_add_text(out, ",\"mesh_terms\":");
    json_write(out, paper->mesh_terms);
    buf_printf(out, ",\"num_paragraphs\":%zu", count);
    if (expose_decision)
        buf_printf(out, ",\"final_decision\":\"%s\"", paper->decision);
    buf_add_text(out, "}");
}

static void write_mesh_terms(struct buf *out, const struct paper *paper)
{
    open_reply(out, paper, "mesh_terms");
    json_write(out, paper->mesh_terms);
    buf_add_text(out, "}");
}

/* No text of the model's is repeated, so a reply stays short whatever the call was. */
PRINTF_LIKE(2) static void refuse(struct buf *out, const char *format, ...)
{
    char problem[256];
    FORMAT_INTO(problem, format);
    tool_write_error(out, problem);
}

static void search(const struct bio_tools *tools, const json_t *query, struct buf *out)
{
    struct span text = text_trim(json_span(query));
    if (!text.size || text.size > BM25_MAX_QUERY_BYTES) {
        refuse(out, "`query` must be a string of 1 to %d bytes.", BM25_MAX_QUERY_BYTES);
        return;
    }
    struct bm25_hit hits[MAX_RESULTS];
    size_t count = bm25_search(tools->corpus.index, text, hits, MAX_RESULTS);
    buf_add_text(out, "[");
    for (size_t i = 0; i < count; i++) {
        buf_add_text(out, i ? "," : "");
        write_hit(out, &tools->corpus.papers[hits[i].document], hits[i].score);
    }
    buf_add_text(out, "]");
}

static bool read_pmid(const json_t *value, int64_t *pmid)
{
    if (json_is_number(value)) {
        double number = json_number_value(value);
        if (fabs(number) > 0x1p53 || number != floor(number))
            return false;
        *pmid = (int64_t)number;
        return true;
    }
    struct span text = text_trim(json_span(value));
    if (text.size > 4 && strncasecmp(text.data, "PMID", 4) == 0)
        text = text_trim(span_slice(text, text.data[4] == ':' ? 5 : 4, text.size));
    return text_to_int(text, pmid);
}

static void look_up(const struct bio_tools *tools, const json_t *given, bool whole, struct buf *out)
{
    int64_t pmid;
    if (!read_pmid(given, &pmid)) {
        refuse(out, "`pmid` must be one PubMed ID, in digits. " BIO_SEARCH_TOOL " finds them.");
        return;
    }
    const struct paper *paper = corpus_find(&tools->corpus, pmid);
    if (!paper)
        refuse(out, "No paper has the PMID %" PRId64 ". " BIO_SEARCH_TOOL " finds papers.", pmid);
    else if (whole)
        write_abstract(out, paper, tools->expose_decision);
    else
        write_mesh_terms(out, paper);
}

void bio_tools_call(const struct bio_tools *tools, const struct tool_call *call, struct buf *out)
{
    struct span name = buf_span(&call->name);
    bool is_search = span_is(name, BIO_SEARCH_TOOL);
    bool is_abstract = span_is(name, BIO_ABSTRACT_TOOL);
    if (!is_search && !is_abstract && !span_is(name, BIO_MESH_TOOL)) {
        refuse(out, "Unknown tool. Use " BIO_SEARCH_TOOL ", " BIO_ABSTRACT_TOOL " or " BIO_MESH_TOOL
                    ".");
        return;
    }
    struct error unused;
    json_t *arguments = call->arguments.size <= MAX_ARGUMENT_BYTES
                            ? json_parse(buf_span(&call->arguments), &unused)
                            : NULL;
    const char *key = is_search ? "query" : "pmid";
    const json_t *value = json_object_get(arguments, key);
    if (!value)
        refuse(out, "The arguments must be a short, valid JSON object with the key `%s`.", key);
    else if (is_search)
        search(tools, value, out);
    else
        look_up(tools, value, is_abstract, out);
    json_decref(arguments);
}
