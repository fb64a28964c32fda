#include "cli/target/endpoint_file.h"

#include "base/fields.h"
#include "base/net/http.h"
#include "base/net/url.h"
#include "base/text.h"

/* The key under which the table holds a setting that has two spellings. */
static const char *spelling(struct fields *f, const char *key, const char *alias)
{
    const json_t *value = fields_any(f, key), *aliased = fields_any(f, alias);
    if (value && aliased && !json_equal(value, aliased))
        fields_refuse(f, alias, "contradicts `%s`; keep one", key);
    return aliased ? alias : key;
}

static json_t *read_headers(struct fields *f)
{
    const char *key = spelling(f, "headers", "extra_headers"), *name;
    json_t *table = fields_object(f, key), *lines = json_array(), *value;
    json_object_foreach (table, name, value) {
        if (json_is_string(value))
            json_array_append_new(lines, json_sprintf("%s: %s", name, json_string_value(value)));
        else
            fields_refuse(f, key, "must give %s as a string", name);
    }
    return lines;
}

static void read_url(struct fields *f, json_t *base_urls)
{
    const char *key = spelling(f, "url", "api_base_url");
    const char *url = fields_required_string(f, key);
    struct error why;
    if (fields_any(f, key) && !url_check(url, &why))
        fields_refuse(f, key, "cannot be used: %s", why.text);
    json_array_append_new(base_urls, json_string(url));
}

static void read_replica(struct fields *f, struct endpoint_entry *entry)
{
    static const char *const TYPES[] = {"openai_chat_completions", NULL};
    fields_choice(f, spelling(f, "type", "api_client_type"), TYPES, 0);
    read_url(f, entry->base_urls);
    const char *model = fields_required_string(f, "model");
    const char *key = fields_string(f, spelling(f, "key", "api_key_var"), "");
    json_t *headers = read_headers(f);
    if (fields_close(f) && !entry->model) {
        entry->model = model;
        entry->key_variable = key;
        json_array_extend(entry->headers, headers);
    } else if (entry->model &&
               (strcmp(entry->model, model) != 0 || strcmp(entry->key_variable, key) != 0 ||
                !json_equal(entry->headers, headers))) {
        fields_refuse(f, NULL,
                      "differs from an earlier table with that id in more than its URL; "
                      "give it an id of its own");
    }
    json_decref(headers);
}

static void refuse_id(const char *path, const char *id, const char *const *ids, size_t count,
                      struct error *err)
{
    const char *nearest = text_nearest(id, ids, count);
    if (nearest)
        error_set(err, ERROR_INVALID, "%s has no endpoint \"%s\"; did you mean \"%s\"?", path, id,
                  nearest);
    else
        error_set(err, ERROR_INVALID, "%s has no [[endpoint]] with endpoint_id = \"%s\"", path, id);
}

bool endpoint_file_find(const struct document *doc, const char *id, bool required,
                        struct endpoint_entry *entry, struct error *err)
{
    struct fields root = fields_of_document(doc, err);
    size_t count = json_array_size(fields_list(&root, "endpoint"));
    const char **ids = mem_new(count + 1, sizeof *ids);
    /* Other entries may be for protocols that rollq does not speak, so they go unread. */
    for (size_t i = 0; i < count; i++) {
        struct fields item = fields_item(&root, "endpoint", i);
        ids[i] = fields_string(&item, "endpoint_id", "");
        if (strcmp(ids[i], id) == 0)
            read_replica(&item, entry);
    }
    if (fields_close(&root) && required && !entry->model)
        refuse_id(doc->path, id, ids, count, err);
    free(ids);
    return !err->kind;
}
