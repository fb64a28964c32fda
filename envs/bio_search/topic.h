/* The words by which a question names a paper, checked against the search tool. */
#pragma once

#include "envs/bio_search/corpus.h"

/* Whether a search for `query` ranks `paper` first, with no tie. */
bool topic_finds(const struct corpus *corpus, const struct paper *paper, struct span query);

/* Sets `out` to the fewest telling words of the title that find the paper, if there are any. */
bool topic_write(const struct corpus *corpus, const struct paper *paper, struct buf *out);
