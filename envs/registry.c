#include "envs/registry.h"

#include <ctype.h>

#include "base/file.h"
#include "base/text.h"
#include "envs/env_kinds.h" /* Written by meson.build. */

#define DECLARE(type) extern const struct env_type type;
#define ADDRESS(type) &(type),

EACH_ENV_TYPE(DECLARE)
static const struct env_type *const TYPES[] = {EACH_ENV_TYPE(ADDRESS)};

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

const struct env_type *registry_built_in_at(size_t index)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (!TYPES[i]->extension && index-- == 0)
            return TYPES[i];
    return NULL;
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

const struct env_type *registry_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i]->name && same_name(name, TYPES[i]->name))
            return TYPES[i];
    return NULL;
}

const struct env_type *registry_type_of(const char *id)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (TYPES[i]->extension && file_has_extension(id, TYPES[i]->extension))
            return TYPES[i];
    const char *slash = strchr(id, '/');
    const char *start = slash ? slash + 1 : id;
    char *name = span_dup((struct span){start, strcspn(start, "@")});
    const struct env_type *type = registry_type_named(name);
    free(name);
    return type && !type->extension ? type : &HOSTED_TYPE;
}

bool registry_suggest(const char *name, struct error *err)
{
    const char *names[COUNT_OF(TYPES)];
    size_t count = 0;
    for (const struct env_type *type; (type = registry_built_in_at(count)); count++)
        names[count] = type->name;
    const char *nearest = text_nearest(name, names, count);
    if (nearest)
        error_add_context(err, "unknown environment \"%s\"; did you mean %s? As a Python package",
                          name, nearest);
    return false;
}
