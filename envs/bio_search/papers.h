/* Where PubMedQA's papers are kept. */
#pragma once

#include "envs/bio_search/corpus.h"
#include "envs/data/source.h"

/* Fills `corpus`, without finishing it, or leaves it empty. Blocks, and may download. */
bool papers_read(const struct data_source *source, struct corpus *corpus, struct error *err);
