#include "envs/services/mcp_command.h"

#include "base/file.h"
#include "base/sha256.h"

enum { MAX_WORDS = 256, MAX_SCRIPT_BYTES = 64 << 20 };

/* Other files that a command names may be data, which the server itself changes. */
static bool is_script(const char *word)
{
    static const char *const EXTENSIONS[] = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb"};
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS); i++)
        if (file_has_extension(word, EXTENSIONS[i]))
            return true;
    return false;
}

/* Of the words, and of the scripts that they name. */
static json_t *digest_of(const json_t *words, const char *folder)
{
    struct buf all = {0};
    json_write(&all, words);
    for (size_t i = 0; i < json_array_size(words); i++) {
        char *path = file_resolve(folder, json_span(json_array_get(words, i)).data);
        buf_printf(&all, "\n%zu\n", all.size);
        if (is_script(path))
            file_read(path, MAX_SCRIPT_BYTES, &all, &(struct error){0});
        free(path);
    }
    char hex[SHA256_HEX_SIZE];
    sha256_of(buf_span(&all), hex);
    buf_free(&all);
    return json_string(hex);
}

/* `portable` is NULL if the file's name is not UTF-8. */
static struct mcp_command command_in(const char *path, json_t *words)
{
    const char *name = file_name_of(path);
    char *folder = file_folder_of(path), *real = realpath(*folder ? folder : ".", NULL);
    struct mcp_command c = {.words = json_incref(words),
                            .folder = real ? real : mem_strdup(folder)};
    c.path = file_resolve(c.folder, name);
    c.portable = json_pack("{ss so}", "file", name, "digest", digest_of(words, c.folder));
    free(folder);
    return c;
}

static json_t *read_words(struct fields *table)
{
    if (json_is_string(fields_any(table, "command")))
        fields_refuse(table, "command",
                      "must be a list of words, such as [\"python\", \"tools.py\"]");
    json_t *words = fields_names(table, "command");
    if (json_array_size(words) > MAX_WORDS)
        fields_refuse(table, "command", "has more than the limit of %d words", MAX_WORDS);
    return table->err->kind ? NULL : words;
}

struct mcp_command mcp_command_open(struct fields *table)
{
    if (!table->doc)
        return (struct mcp_command){.portable = json_incref(fields_object(table, "command"))};
    json_t *words = read_words(table);
    struct mcp_command c = words ? command_in(table->doc->path, words) : (struct mcp_command){0};
    if (words && !c.portable)
        fields_refuse(table, "command", "is in a file whose name is not UTF-8; rename it");
    return c;
}

void mcp_command_free(struct mcp_command *c)
{
    json_decref(c->portable);
    json_decref(c->words);
    free(c->path);
    free(c->folder);
}

struct search {
    struct mcp_command *wanted;
    bool has_namesake;
};

static bool try_file(void *arg, const char *path)
{
    struct search *s = arg;
    struct document doc;
    if (!file_has_extension(path, ".toml") || !document_load(&doc, path, &(struct error){0}))
        return false;
    s->has_namesake = true;
    const json_t *tables = json_object_get(doc.root, "tools");
    for (size_t i = 0; i < json_array_size(tables) && !s->wanted->words; i++) {
        struct error problem = {0};
        struct fields table = fields_of_json(json_array_get(tables, i), "", &problem);
        json_t *words = read_words(&table);
        if (!words)
            continue;
        struct mcp_command own = command_in(path, words);
        bool is_same = json_equal(own.portable, s->wanted->portable);
        mcp_command_free(is_same ? s->wanted : &own);
        if (is_same)
            *s->wanted = own;
    }
    document_free(&doc);
    return s->wanted->words;
}

bool mcp_command_find(struct mcp_command *c, const char *const *allowed, struct error *err)
{
    struct search search = {.wanted = c};
    char *name = span_dup(json_span(json_object_get(c->portable, "file")));
    for (; allowed && *allowed && !c->words; allowed++)
        file_search(*allowed, name, try_file, &search);
    if (!c->words && search.has_namesake)
        error_set(err, ERROR_INVALID,
                  "the `command` in this worker's %s, or a script that it names, is not what the "
                  "run was made with; copy those here, or start a new run",
                  name);
    else if (!c->words)
        error_set(err, ERROR_INVALID,
                  "the run needs the `command` of an MCP server in %s, which this worker may not "
                  "run; start it with --allow PATH/TO/%s",
                  name, name);
    free(name);
    return c->words;
}
