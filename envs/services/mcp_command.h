/* The command that starts an MCP server, and whether a worker may run it.
 *
 * A run stores only the name of the environment's file and a digest. A worker takes every word of
 * the command from its own copy of that file, which its --allow flags must name. */
#pragma once

#include "base/fields.h"

struct mcp_command {
    json_t *portable; /* {"file", "digest"} */
    /* On a worker, these are NULL until it is found. */
    json_t *words;
    char *path;   /* Of the environment's file. Absolute. */
    char *folder; /* Of that file; the server runs there. */
};

/* Reads `command`: its words in a file, and only `portable` in a stored run. */
struct mcp_command mcp_command_open(struct fields *table);
void mcp_command_free(struct mcp_command *c);

/* `allowed` is as for code_find. */
bool mcp_command_find(struct mcp_command *c, const char *const *allowed, struct error *err);
