#include "envs/bio_search/papers.h"

#include "envs/bio_search/sample.h"

#define HUB_PATH "pqa_labeled/train-00000-of-00001.parquet"

static const struct data_table PAPERS = {
    .paths = (const char *const[]){"ori_pqal.json", "data/ori_pqal.json", HUB_PATH, NULL},
    .hub = {.repo = "qiaojin/PubMedQA",
            .path = HUB_PATH,
            .sha256 = "3d56bd1abc11884579ecc3aab9dd3cdfce8b7cf54715daeca93b8022b7be231c"},
    .sample = sample_jsonl,
};

bool papers_read(const struct data_source *source, struct corpus *corpus, struct error *err)
{
    if (data_read(source, &PAPERS, corpus_add_row, corpus, err))
        return true;
    corpus_free(corpus);
    return false;
}
