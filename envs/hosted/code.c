#include "envs/hosted/code.h"

#include <ctype.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sha256.h"
#include "base/text.h"

enum { MAX_FILE_BYTES = 16 << 20 };

static struct span bare_id(const char *id)
{
    return (struct span){file_name_of(id), strcspn(file_name_of(id), "@")};
}

/* As verifiers finds it. NULL if it can be no module's name. The caller frees it. */
static char *module_of(const char *id)
{
    char *module = span_dup(bare_id(id));
    bool is_valid =
        *module && *module != '.' && *id != '.' && *id != '/' && text_count(span_of(id), "/") < 2;
    for (char *c = module; *c; c++) {
        *c = *c == '-' ? '_' : *c;
        is_valid &= isalnum((unsigned char)*c) || *c == '_' || *c == '.';
    }
    if (is_valid)
        return module;
    free(module);
    return NULL;
}

static json_t *open_file(const char *path, struct error *err)
{
    struct buf text = {0};
    char digest[SHA256_HEX_SIZE], *folder = file_folder_of(path),
                                  *real = realpath(*folder ? folder : ".", NULL);
    json_t *code = NULL;
    if (file_read(path, MAX_FILE_BYTES, &text, err)) {
        sha256_of(buf_span(&text), digest);
        code = json_pack("{ss++ ss}", "file", real, "/", file_name_of(path), "digest", digest);
        if (!code)
            error_set(err, ERROR_INVALID, "the path of %s is not UTF-8; move the file",
                      file_name_of(path));
    }
    buf_free(&text);
    free(folder);
    free(real);
    return code;
}

static char *find_near(const char *id, const char *folder)
{
    char *stem = span_dup((struct span){id, strlen(id) - text_ends_with(span_of(id), "/")});
    char *module = module_of(file_name_of(stem)), *found = NULL;
    const char *name = module ? module : file_name_of(stem);
    char *files[] = {mem_printf("%s.py", stem), mem_printf("%s.py", name),
                     mem_printf("%s.toml", stem), mem_printf("%s/env.toml", stem),
                     mem_printf("%s/%s.py", stem, name)};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char *path = file_resolve(folder, files[i]);
        if (!found && access(path, F_OK) == 0)
            found = mem_strdup(files[i]);
        free(path);
        free(files[i]);
    }
    free(module);
    free(stem);
    return found;
}

/* What the user likely meant, should `id` be no installed package; or NULL. */
static json_t *advise(const char *id, const char *folder)
{
    static const char *const DATA[] = {".csv", ".tsv", ".json", ".jsonl", ".parquet"};
    for (size_t i = 0; i < COUNT_OF(DATA); i++)
        if (file_has_extension(id, DATA[i]))
            return json_sprintf("%s is data: name it under [data] in an environment's file, which "
                                "`rollq env init NAME` writes",
                                id);
    char *near = find_near(id, folder), *path = file_resolve(folder, id);
    json_t *advice = NULL;
    if (near)
        advice = json_sprintf("did you mean %s?", near);
    else if (*id && file_is_folder(path))
        advice = json_sprintf("%s is a folder: name the environment's file in it", id);
    free(near);
    free(path);
    return advice;
}

static json_t *open_package(const char *id, const char *folder, struct error *err)
{
    char *module = module_of(id);
    json_t *advice = advise(id, folder);
    json_t *code = json_pack("{ss ss sO*}", "package", module, "id", id, "advice", advice);
    if (!code)
        error_set(err, ERROR_INVALID,
                  "\"%s\" is neither a .py file nor the name of a Python package%s%s", id,
                  advice ? "; " : "", json_span(advice).data);
    json_decref(advice);
    free(module);
    return code;
}

json_t *code_open(const char *id, const char *folder, struct error *err)
{
    if (!file_has_extension(id, ".py"))
        return open_package(id, folder, err);
    char *path = file_resolve(folder, id);
    json_t *code = open_file(path, err);
    free(path);
    return code;
}

char *code_name(const json_t *code)
{
    struct span file = span_of(file_name_of(json_span(json_object_get(code, "file")).data));
    if (file.size > strlen(".py"))
        return span_dup(span_slice(file, 0, file.size - strlen(".py")));
    return span_dup(bare_id(json_span(json_object_get(code, "id")).data));
}

const char *code_allowance(const json_t *code)
{
    return json_text_at(code, json_object_get(code, "file") ? "file" : "package");
}

json_t *code_portable(const json_t *code)
{
    json_t *copy = mem_check(json_copy((json_t *)code));
    json_object_del(copy, "advice");
    if (json_text_at(code, "file"))
        json_object_set_new(copy, "file", json_string(file_name_of(json_text_at(code, "file"))));
    return copy;
}

struct search {
    const json_t *portable;
    json_t *code;
    bool has_namesake;
};

/* Several environments may have a file of the same name, so the digest chooses. */
static bool try_file(void *arg, const char *path)
{
    struct search *s = arg;
    if (!file_has_extension(path, ".py"))
        return false;
    s->has_namesake = true;
    json_t *code = open_file(path, &(struct error){0});
    if (json_equal(json_object_get(code, "digest"), json_object_get(s->portable, "digest")))
        s->code = json_incref(code);
    json_decref(code);
    return s->code;
}

/* A package brings its submodules. */
static json_t *find_package(const json_t *portable, const char *allowed)
{
    bool is_path =
        file_has_extension(allowed, ".py") || (strchr(allowed, '/') && access(allowed, F_OK) == 0);
    char *module = is_path ? NULL : module_of(allowed);
    struct span wanted = json_span(json_object_get(portable, "package"));
    bool fits = module && text_starts_with(wanted, module) &&
                (wanted.size == strlen(module) || wanted.data[strlen(module)] == '.');
    free(module);
    return fits ? json_pack("{ss sO*}", "package", wanted.data, "id",
                            json_object_get(portable, "id"))
                : NULL;
}

json_t *code_find(const json_t *portable, const char *const *allowed, struct error *err)
{
    bool is_file = json_object_get(portable, "file");
    const char *name = code_allowance(portable) ? code_allowance(portable) : "";
    struct search s = {.portable = portable};
    for (; allowed && *allowed && !s.code; allowed++) {
        if (is_file)
            file_search(*allowed, name, try_file, &s);
        else
            s.code = find_package(portable, *allowed);
    }
    if (!s.code && s.has_namesake)
        error_set(err, ERROR_INVALID,
                  "this worker's %s is not the code that the run was made with; copy that here, or "
                  "start a new run",
                  name);
    else if (!s.code)
        error_set(err, ERROR_INVALID,
                  "the run needs the Python code %s, which this worker may not import; start it "
                  "with --allow %s%s",
                  name, is_file ? "PATH/TO/" : "", name);
    return s.code;
}
