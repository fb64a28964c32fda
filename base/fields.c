#include "base/fields.h"

#include <assert.h>
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"

struct fields fields_of_document(const struct document *doc, struct error *err)
{
    return (struct fields){.table = doc->root, .doc = doc, .err = err};
}

struct fields fields_of_json(json_t *table, const char *path, struct error *err)
{
    struct fields f = {.table = table, .err = err};
    text_copy_printable(f.path, sizeof f.path, span_of(path));
    if (table && !json_is_object(table))
        fields_refuse(&f, NULL, "must be a table, not %s", json_kind_name(table));
    return f;
}

static char *path_of(const struct fields *f, const char *key)
{
    return mem_printf("%s%s%s", f->path, key && f->path[0] ? "." : "", key ? key : "");
}

/* The value of `table` for the longest start of `path` that ends at a key. Sets `*size` to it. */
static const json_t *find_longest(const json_t *table, const char *path, size_t *size)
{
    for (*size = strlen(path); table && *size; --*size) {
        const json_t *value =
            strchr(".[", path[*size]) ? json_object_getn(table, path, *size) : NULL;
        if (value)
            return value;
    }
    return NULL;
}

char *fields_name(const struct fields *f, const char *key)
{
    char *path = path_of(f, key);
    size_t size;
    const json_t *origin = find_longest(f->doc ? f->doc->origins : NULL, path, &size);
    if (!origin)
        return path;
    char *name = mem_printf("%s%s", json_string_value(origin), path + size);
    free(path);
    return name;
}

/* A key that is absent gets the line of the nearest table around it. */
static json_int_t line_of(const struct fields *f, const char *path)
{
    size_t size;
    return json_integer_value(find_longest(f->doc->lines, path, &size));
}

void fields_refuse(struct fields *f, const char *key, const char *format, ...)
{
    if (f->err->kind)
        return;
    char problem[sizeof f->err->text];
    FORMAT_INTO(problem, format);

    char *path = fields_name(f, key);
    error_set(f->err, ERROR_INVALID, "`%s` %s", path, problem);
    f->err->is_placed = f->doc != NULL;
    if (f->doc && line_of(f, path))
        error_add_context(f->err, "%s:%" JSON_INTEGER_FORMAT, f->doc->path, line_of(f, path));
    else if (f->doc)
        error_add_context(f->err, "%s", f->doc->path);
    free(path);
}

void fields_blame(const struct fields *f, const char *key, const char *words, struct error *err)
{
    struct error cause = *err;
    struct fields place = *f;
    place.err = err;
    err->kind = ERROR_NONE;
    fields_refuse(&place, key, "%s %s", words, cause.text);
}

static bool is_known(const struct fields *f, const char *key)
{
    for (size_t i = 0; i < f->known_count; i++)
        if (strcmp(f->known[i], key) == 0)
            return true;
    return false;
}

json_t *fields_any(struct fields *f, const char *key)
{
    if (!is_known(f, key)) {
        assert(f->known_count < FIELDS_MAX_KEYS);
        f->known[f->known_count++] = key;
    }
    json_t *value = json_object_get(f->table, key);
    return json_is_null(value) ? NULL : value;
}

static json_t *expect(struct fields *f, const char *key, json_t *value, bool fits, const char *kind)
{
    if (value && !fits)
        fields_refuse(f, key, "must be %s, not %s", kind, json_kind_name(value));
    return fits ? value : NULL;
}

int64_t fields_int(struct fields *f, const char *key, int64_t fallback, int64_t min, int64_t max)
{
    json_t *value = fields_any(f, key);
    if (!expect(f, key, value, json_is_integer(value), "a whole number"))
        return fallback;
    int64_t number = json_integer_value(value);
    if (number >= min && number <= max)
        return number;
    fields_refuse(f, key, "must be from %" PRId64 " to %" PRId64 ", not %" PRId64, min, max,
                  number);
    return fallback;
}

double fields_number(struct fields *f, const char *key, double fallback, double min, double max)
{
    json_t *value = fields_any(f, key);
    if (!expect(f, key, value, json_is_number(value), "a number"))
        return fallback;
    double number = json_number_value(value);
    if (number >= min && number <= max)
        return number;
    fields_refuse(f, key, "must be from %g to %g, not %g", min, max, number);
    return fallback;
}

bool fields_bool(struct fields *f, const char *key, bool fallback)
{
    json_t *value = fields_any(f, key);
    if (!expect(f, key, value, json_is_boolean(value), "true or false"))
        return fallback;
    return json_is_true(value);
}

const char *fields_string(struct fields *f, const char *key, const char *fallback)
{
    json_t *value = fields_any(f, key);
    if (!expect(f, key, value, json_is_string(value), "a string"))
        return fallback;
    if (strlen(json_string_value(value)) != json_string_length(value))
        fields_refuse(f, key, "must not hold a NUL character");
    return json_string_value(value);
}

const char *fields_required_string(struct fields *f, const char *key)
{
    fields_require(f, key);
    return fields_string(f, key, "");
}

static void join(struct buf *out, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s%s", i ? ", " : "", names[i]);
}

int fields_choice(struct fields *f, const char *key, const char *const *choices, int fallback)
{
    const char *given = fields_string(f, key, NULL);
    if (!given)
        return fallback;
    int count = 0;
    for (; choices[count]; count++)
        if (strcasecmp(given, choices[count]) == 0)
            return count;
    struct buf names = {0};
    join(&names, choices, (size_t)count);
    fields_refuse(f, key, "must be one of %s, not \"%s\"", buf_text(&names), given);
    buf_free(&names);
    return fallback;
}

json_t *fields_object(struct fields *f, const char *key)
{
    json_t *value = fields_any(f, key);
    return expect(f, key, value, json_is_object(value), "a table");
}

json_t *fields_list(struct fields *f, const char *key)
{
    json_t *value = fields_any(f, key);
    if (f->doc && json_is_object(value)) {
        char *path = fields_name(f, key);
        fields_refuse(f, key, "must be a list; for a list of tables write [[%s]]", path);
        free(path);
    }
    return expect(f, key, value, json_is_array(value), "a list");
}

json_t *fields_names(struct fields *f, const char *key)
{
    json_t *list = fields_any(f, key);
    bool ok = json_array_size(list) > 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        ok &= json_is_string(json_array_get(list, i));
    if (list && !ok)
        fields_refuse(f, key, "must be a list of one or more strings");
    return ok ? list : NULL;
}

static struct fields descend(struct fields *f, const char *step, json_t *table)
{
    struct fields child = {.table = table, .doc = f->doc, .err = f->err};
    char *path = path_of(f, step);
    text_copy_printable(child.path, sizeof child.path, span_of(path));
    free(path);
    return child;
}

struct fields fields_table(struct fields *f, const char *key)
{
    return descend(f, key, fields_object(f, key));
}

struct fields fields_item(struct fields *f, const char *key, size_t index)
{
    char *step = mem_printf("%s[%zu]", key, index);
    json_t *item = json_array_get(fields_list(f, key), index);
    struct fields child = descend(f, step, expect(f, step, item, json_is_object(item), "a table"));
    free(step);
    return child;
}

void fields_require(struct fields *f, const char *key)
{
    if (!fields_any(f, key) && !f->missing)
        f->missing = key;
}

static void refuse_unknown(struct fields *f, const char *key)
{
    const char *nearest = text_nearest(key, f->known, f->known_count);
    struct buf names = {0}, advice = {0};
    join(&names, f->known, f->known_count);
    if (f->doc && f->doc->locate_key)
        f->doc->locate_key(key, &advice);
    if (advice.size)
        fields_refuse(f, key, "is not a known key here; %s", advice.data);
    else if (nearest)
        fields_refuse(f, key, "is not a known key; did you mean `%s`?", nearest);
    else
        fields_refuse(f, key, "is not a known key; remove it, or use one of: %s", buf_text(&names));
    buf_free(&advice);
    buf_free(&names);
}

bool fields_close(struct fields *f)
{
    bool was_clear = !f->err->kind;
    struct buf others = {0};
    const char *key;
    json_t *value;
    json_object_foreach (f->table, key, value) {
        if (!was_clear || is_known(f, key))
            continue;
        if (f->err->kind)
            buf_printf(&others, "%s`%s`", others.size ? ", " : "", key);
        else
            refuse_unknown(f, key);
    }
    if (others.size)
        error_set(f->err, ERROR_INVALID, "%s (also unknown: %s)", f->err->text, others.data);
    buf_free(&others);
    if (f->missing)
        fields_refuse(f, f->missing, "is missing; add it");
    return !f->err->kind;
}
