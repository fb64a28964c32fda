#include "proto/settings_table.h"

#include <assert.h>
#include <math.h>

#include "base/text.h"
#include "proto/settings_fields.h"

enum { MAX_STEPS = 100000000, MAX_BATCH = 1 << 20, MAX_TOKENS = 1 << 24 };
enum { YEAR_SECONDS = 365 * 86400 };

const char SETTING_COMPUTED[] = "";

#define COMPUTED SETTING_COMPUTED
#define FIXED .resume = RESUME_FIXED
#define MAY_CHANGE .resume = RESUME_MAY_CHANGE
#define ONCE_IGNORED .resume = RESUME_ONCE_IGNORED
#define DERIVED .use = USE_DERIVED
#define FOR_TRAINER .use = USE_FOR_TRAINER
#define UNAPPLIED .use = USE_UNAPPLIED
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

#define ROW(kind, whose, at, ...)                                                                  \
    {.type = SETTING_##kind, .owner = OWNER_##whose, .offset = (at), .key = __VA_ARGS__},
#define RUN(kind, field, ...) ROW(kind, RUN, offsetof(struct settings, field), __VA_ARGS__)
#define INFERENCE(kind, field, ...) RUN(kind, inference.field, __VA_ARGS__)
#define ROUNDS(kind, field, ...) ROW(kind, ROUNDS, offsetof(struct round_plan, field), __VA_ARGS__)
#define SOURCE(kind, field, ...) ROW(kind, SOURCE, offsetof(struct source, field), __VA_ARGS__)
#define SAMPLING(kind, ...) ROW(kind, SAMPLING, 0, __VA_ARGS__)
#define KEY(kind, ...) ROW(kind, NONE, 0, __VA_ARGS__)

const struct setting SETTINGS[] = {
#include "proto/settings.def"
    {0},
};

const char *setting_name(const struct setting *row)
{
    const char *dot = strrchr(row->key, '.');
    return dot ? dot + 1 : row->key;
}

static bool is_in(const struct setting *row, const char *table)
{
    size_t size = (size_t)(setting_name(row) - row->key);
    return row->use != USE_DERIVED && span_is((struct span){row->key, size ? size - 1 : 0}, table);
}

/* Kept for good, so that it can be borrowed like a value that was given. */
static json_t *default_of(const struct setting *row)
{
    static json_t *defaults[COUNT_OF(SETTINGS)];
    json_t **value = &defaults[row - SETTINGS];
    if (!*value && row->fallback && row->fallback != COMPUTED)
        *value =
            mem_check(row->type == SETTING_TEXT ? json_string(row->fallback)
                                                : json_loads(row->fallback, JSON_DECODE_ANY, NULL));
    return *value;
}

static bool is_auto(const json_t *value)
{
    return text_equal_any_case(json_span(value), span_of("auto"));
}

static void check(const struct setting *row, struct fields *f, const char *name)
{
    switch (row->type) {
    case SETTING_INT:
    case SETTING_U32:
    case SETTING_U64:
    case SETTING_COUNT:
        fields_int(f, name, 0, (int64_t)row->min, isinf(row->max) ? INT64_MAX : (int64_t)row->max);
        break;
    case SETTING_REAL:
    case SETTING_SECONDS:
    case SETTING_NUMBER:
        fields_number(f, name, 0, row->min, row->max);
        break;
    case SETTING_FACTOR:
        if (!json_is_string(fields_any(f, name)))
            fields_number(f, name, 0, row->min, row->max);
        else if (!is_auto(fields_any(f, name)))
            fields_refuse(f, name, "must be a number or \"auto\"");
        break;
    case SETTING_BOOL:
        fields_bool(f, name, false);
        break;
    case SETTING_SWITCH:
        if (fields_any(f, name) && !json_is_boolean(fields_any(f, name)) &&
            !is_auto(fields_any(f, name)))
            fields_refuse(f, name, "must be true, false or \"auto\"");
        break;
    case SETTING_TEXT:
        if (fields_string(f, name, NULL) && row->choices)
            fields_choice(f, name, row->choices, 0);
        break;
    case SETTING_TEXTS:
        if (!json_is_string(fields_any(f, name)))
            fields_names(f, name);
        break;
    case SETTING_LIST:
        fields_list(f, name);
        break;
    case SETTING_TABLE:
    case SETTING_SECTION:
        fields_object(f, name);
        break;
    case SETTING_ANY:
        break;
    }
}

json_t *setting_get(const struct setting *row, struct fields *f)
{
    json_t *given = fields_any(f, setting_name(row));
    check(row, f, setting_name(row));
    bool is_unset = row->type == SETTING_SWITCH && json_is_string(given);
    return given && !is_unset && !f->err->kind ? given : default_of(row);
}

json_t *settings_get(struct fields *f, const char *table, const char *name)
{
    const struct setting *row = SETTINGS;
    while (row->key && !(is_in(row, table) && strcmp(setting_name(row), name) == 0))
        row++;
    assert(row->key);
    return setting_get(row, f);
}

/* A new value, in one form however it was written. */
static json_t *normalise(const struct setting *row, struct fields *f, json_t *value)
{
    int choice = row->choices ? fields_choice(f, setting_name(row), row->choices, -1) : -1;
    if (choice >= 0)
        return json_string(row->choices[choice]);
    if (row->type == SETTING_FACTOR && is_auto(value))
        return json_string("auto");
    bool is_real =
        row->type == SETTING_REAL || row->type == SETTING_FACTOR || row->type == SETTING_SECONDS;
    return is_real ? json_real(json_number_value(value)) : json_incref(value);
}

void settings_read(struct fields *f, const char *table, json_t *stored,
                   struct buf unused[USE_COUNT])
{
    for (const struct setting *row = SETTINGS; row->key; row++) {
        if (!is_in(row, table))
            continue;
        const char *name = setting_name(row);
        json_t *value = setting_get(row, f);
        if (row->type == SETTING_SECTION) {
            struct fields section = fields_table(f, name);
            settings_read(&section, row->key, stored, unused);
            fields_close(&section);
        } else if (value && row->use != USE_APPLIED) {
            struct buf *list = &unused[row->use];
            char *path = fields_name(f, name);
            buf_printf(list, "%s%s", list->size ? ", " : "", path);
            free(path);
        } else if (value && row->owner != OWNER_NONE) {
            json_t *place = setting_is_tuning(row) ? json_object_get(stored, "tuning") : stored;
            json_object_set_new(place, name, normalise(row, f, value));
        }
    }
}

static void write_place(const struct setting *row, struct buf *out)
{
    int size = (int)(setting_name(row) - row->key) - 1;
    if (size < 0)
        buf_add_text(out, "at the top, above the first [table]");
    else if (is_in(row, "env") || is_in(row, "eval.env"))
        buf_printf(out, "under [[%.*s]]", size, row->key);
    else
        buf_printf(out, "under [%.*s]", size, row->key);
}

void settings_locate_key(const char *key, struct buf *advice)
{
    static const char *const FROM_TRL[][2] = {{"num_generations", "rollouts_per_example"},
                                              {"max_completion_length", "max_tokens"}};
    const char *name = key;
    for (size_t i = 0; i < COUNT_OF(FROM_TRL); i++)
        name = strcmp(key, FROM_TRL[i][0]) == 0 ? FROM_TRL[i][1] : name;
    for (const struct setting *row = SETTINGS; row->key; row++) {
        if (row->use == USE_DERIVED || strcmp(setting_name(row), name) != 0)
            continue;
        if (advice->size)
            buf_add_text(advice, ", or ");
        else
            buf_printf(advice, "write `%s` ", name);
        write_place(row, advice);
        if (name != key) /* TRL means the one for training, which comes first. */
            return;
    }
}
