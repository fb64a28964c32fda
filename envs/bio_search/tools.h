/* The three tools of Bio-Search. */
#pragma once

#include "base/chat.h"
#include "envs/bio_search/corpus.h"

#define BIO_SEARCH_TOOL "search_abstracts"
#define BIO_ABSTRACT_TOOL "get_abstract"
#define BIO_MESH_TOOL "get_mesh_terms"

struct bio_tools {
    struct corpus corpus; /* Its owner loads it before the first call, and frees it. */
    bool expose_decision;
};

/* A new list of OpenAI tool definitions. */
json_t *bio_tools_define(const struct bio_tools *tools);

/* Appends the reply, which is {"error": "..."} for a call that is wrong in any way. */
void bio_tools_call(const struct bio_tools *tools, const struct tool_call *call, struct buf *out);
