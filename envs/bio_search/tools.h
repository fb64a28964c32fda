/* The three tools of Bio-Search. All that depends on one paper alone is written as JSON once. */
#pragma once

#include "base/chat.h"
#include "envs/bio_search/corpus.h"

#define BIO_SEARCH_TOOL "search_abstracts"
#define BIO_ABSTRACT_TOOL "get_abstract"
#define BIO_MESH_TOOL "get_mesh_terms"

struct bio_tools;

/* A new list of OpenAI tool definitions. */
json_t *bio_tools_define(bool expose_decision);

/* `corpus` must be finished, and outlive the tools. */
struct bio_tools *bio_tools_new(const struct corpus *corpus, bool expose_decision);
void bio_tools_free(struct bio_tools *tools);

/* Appends the reply, which is {"error": "..."} for a call that is wrong in any way. */
void bio_tools_call(const struct bio_tools *tools, const struct tool_call *call, struct buf *out);
