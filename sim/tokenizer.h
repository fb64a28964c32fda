/* The answers to vLLM's /tokenize and /detokenize. Both write nothing if they fail. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

bool tokenizer_write_ids(struct buf *out, struct span request, struct error *err);
bool tokenizer_write_text(struct buf *out, struct span request, struct error *err);
