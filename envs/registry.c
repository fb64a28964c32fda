#include "envs/registry.h"

#include <ctype.h>

#include "base/text.h"

extern const struct env_type ARC_TYPE;
extern const struct env_type BIO_SEARCH_TYPE;
extern const struct env_type CONTRACT_NLI_TYPE;
extern const struct env_type HOLMES_TYPE;
extern const struct env_type SCIFACT_TYPE;

static const struct env_type *const TYPES[] = {
    &ARC_TYPE, &BIO_SEARCH_TYPE, &CONTRACT_NLI_TYPE, &SCIFACT_TYPE, &HOLMES_TYPE, NULL,
};

extern const struct tool_source_type BIO_SEARCH_TOOLS;
extern const struct tool_source_type MCP_TOOLS;

/* The first is the default. */
static const struct tool_source_type *const TOOL_SOURCES[] = {&MCP_TOOLS, &BIO_SEARCH_TOOLS};

const struct tool_source_type *registry_tool_source(struct fields *table)
{
    const char *names[COUNT_OF(TOOL_SOURCES) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(TOOL_SOURCES); i++)
        names[i] = TOOL_SOURCES[i]->name;
    return TOOL_SOURCES[fields_choice(table, "type", names, 0)];
}

const struct env_type *registry_at(size_t index)
{
    return index < COUNT_OF(TYPES) ? TYPES[index] : NULL;
}

static int fold(char c)
{
    return c == '_' ? '-' : tolower((unsigned char)c);
}

static bool same_name(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return !*a && !*b;
}

bool registry_suggest(const char *name, struct error *err)
{
    const char *names[COUNT_OF(TYPES)];
    size_t count = 0;
    for (; TYPES[count]; count++)
        names[count] = TYPES[count]->name;
    const char *nearest = text_nearest(name, names, count);
    if (nearest)
        error_add_context(err, "unknown environment \"%s\"; did you mean %s? As a Python package",
                          name, nearest);
    return false;
}

const struct env_type *registry_find(const char *id)
{
    const char *slash = strchr(id, '/');
    const char *start = slash ? slash + 1 : id;
    char *name = span_dup((struct span){start, strcspn(start, "@")});
    const struct env_type *const *type = TYPES;
    while (*type && !same_name(name, (*type)->name))
        type++;
    free(name);
    return *type;
}
