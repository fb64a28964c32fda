/* Puts Bio-Search's questions into words. */
#pragma once

#include "envs/bio_search/questions.h"
#include "envs/env_type.h"

bool bio_examples_emit(const struct corpus *corpus, const struct questions *questions,
                       struct example_sink *sink, struct error *err);
