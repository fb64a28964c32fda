#include "envs/bio_search/corpus.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "envs/bio_search/sample.h"

#define HUB_PATH "pqa_labeled/train-00000-of-00001.parquet"

enum { MAX_PAPERS = 20000 };

static const struct data_table PAPERS = {
    .paths = (const char *const[]){"ori_pqal.json", "data/ori_pqal.json", HUB_PATH, NULL},
    .hub = {.repo = "qiaojin/PubMedQA",
            .path = HUB_PATH,
            .sha256 = "3d56bd1abc11884579ecc3aab9dd3cdfce8b7cf54715daeca93b8022b7be231c"},
    .sample = sample_jsonl,
};

static const char *const DECISIONS[] = {"yes", "no", "maybe", NULL};

struct field_names {
    const char *title, *paragraphs, *labels, *mesh_terms;
};

static const struct field_names PUBLISHER = {"QUESTION", "CONTEXTS", "LABELS", "MESHES"};
static const struct field_names HUB = {"question", "context.contexts", "context.labels",
                                       "context.meshes"};

struct loading {
    struct corpus *corpus;
    json_t *seen; /* The PMIDs so far, as keys. */
};

static int64_t read_pmid(json_t *seen, struct row *row)
{
    int64_t pmid = 0;
    if (!row->key)
        pmid = row_int(row, "pubid");
    else if (!text_to_int(span_of(row->key), &pmid))
        row_refuse(row, NULL, "has the key \"%s\", which must be a PMID", row->key);

    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64, pmid);
    if (json_object_get(seen, digits))
        row_refuse(row, NULL, "repeats the PMID %s; remove one of the two", digits);
    json_object_set_new(seen, digits, json_true());
    return pmid;
}

/* A row is in the publisher's form, the Hub's, or that of corpus_freeze. */
static bool add_paper(void *arg, struct row *row)
{
    const struct loading *loading = arg;
    struct corpus *corpus = loading->corpus;
    const struct field_names *names = row_find(row, "context") ? &HUB : &PUBLISHER;
    struct paper paper = {.pmid = read_pmid(loading->seen, row)};
    struct span title = text_trim(row_text(row, names->title));
    paper.paragraphs = row_text_list(row, names->paragraphs);
    paper.labels = row_text_list(row, names->labels);
    paper.mesh_terms = row_text_list(row, names->mesh_terms);
    paper.decision = DECISIONS[row_choice(row, "final_decision", DECISIONS)];

    size_t paragraph_count = json_array_size(paper.paragraphs);
    if (!title.size || !paragraph_count)
        row_refuse(row, title.size ? names->paragraphs : names->title, "is empty");
    if (json_array_size(paper.labels) != paragraph_count)
        row_refuse(row, names->labels, "must have a label for each of the %zu paragraphs, not %zu",
                   paragraph_count, json_array_size(paper.labels));
    if (corpus->count == MAX_PAPERS)
        row_refuse(row, NULL, "is past the limit of %d papers; use pqa_labeled", MAX_PAPERS);
    if (!row_ok(row))
        return false;

    paper.title = json_of_span(title);
    json_incref(paper.paragraphs);
    json_incref(paper.labels);
    json_incref(paper.mesh_terms);
    corpus->papers = mem_grow(corpus->papers, corpus->count, &corpus->capacity, sizeof paper);
    corpus->papers[corpus->count++] = paper;
    return true;
}

static int compare_pmids(const void *left, const void *right)
{
    const struct paper *a = left, *b = right;
    return (a->pmid > b->pmid) - (a->pmid < b->pmid);
}

static void index_list(struct bm25 *index, uint32_t document, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        bm25_add(index, document, json_span(json_array_get(texts, i)));
}

static void sort_and_index(struct corpus *corpus)
{
    qsort(corpus->papers, corpus->count, sizeof *corpus->papers, compare_pmids);
    corpus->index = bm25_new(corpus->count);
    for (uint32_t i = 0; i < corpus->count; i++) {
        bm25_add(corpus->index, i, json_span(corpus->papers[i].title));
        index_list(corpus->index, i, corpus->papers[i].paragraphs);
        index_list(corpus->index, i, corpus->papers[i].mesh_terms);
    }
    bm25_finish(corpus->index);
}

static bool finish(struct loading *loading, bool ok)
{
    json_decref(loading->seen);
    if (ok)
        sort_and_index(loading->corpus);
    else
        corpus_free(loading->corpus);
    return ok;
}

bool corpus_load(struct corpus *corpus, const struct data_source *source, struct error *err)
{
    if (corpus->index)
        return true;
    struct loading loading = {corpus, mem_check(json_object())};
    return finish(&loading, data_read(source, &PAPERS, add_paper, &loading, err));
}

bool corpus_thaw(struct corpus *corpus, struct span frozen, struct error *err)
{
    struct loading loading = {corpus, mem_check(json_object())};
    return finish(&loading, data_read_text("corpus.jsonl", frozen, add_paper, &loading, err));
}

void corpus_free(struct corpus *corpus)
{
    for (size_t i = 0; i < corpus->count; i++) {
        json_decref(corpus->papers[i].title);
        json_decref(corpus->papers[i].paragraphs);
        json_decref(corpus->papers[i].labels);
        json_decref(corpus->papers[i].mesh_terms);
    }
    free(corpus->papers);
    bm25_free(corpus->index);
    *corpus = (struct corpus){0};
}

void corpus_freeze(const struct corpus *corpus, struct buf *out)
{
    for (size_t i = 0; i < corpus->count; i++) {
        const struct paper *paper = &corpus->papers[i];
        json_t *row = mem_check(json_pack(
            "{sI sO sO sO sO ss}", "pubid", (json_int_t)paper->pmid, PUBLISHER.title, paper->title,
            PUBLISHER.paragraphs, paper->paragraphs, PUBLISHER.labels, paper->labels,
            PUBLISHER.mesh_terms, paper->mesh_terms, "final_decision", paper->decision));
        json_write(out, row);
        buf_add_text(out, "\n");
        json_decref(row);
    }
}

const struct paper *corpus_find(const struct corpus *corpus, int64_t pmid)
{
    return bsearch(&(struct paper){.pmid = pmid}, corpus->papers, corpus->count,
                   sizeof *corpus->papers, compare_pmids);
}
