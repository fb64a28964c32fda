#include "proto/settings_change.h"

#include "base/text.h"
#include "proto/sampling.h"
#include "proto/settings_table.h"

enum { MAX_CHANGE_BYTES = 512, MAX_LIST_BYTES = 700 };

struct comparison {
    const struct settings *stored;
    json_t *json, *sources; /* A copy of the stored settings, which takes each change. */
    json_t *wanted;         /* A copy too. */
    bool may_amend;
    bool is_wanted[SETTINGS_MAX_SOURCES];
    char place[256]; /* Ends the text of each change. */
    size_t notes;    /* Counts those that repeat an earlier one too. */
    json_t *fixed;   /* The changes that cannot be made at all. */
    struct settings_change *change;
};

static void note_take(struct comparison *c, bool is_fixed, char *what)
{
    char text[MAX_CHANGE_BYTES], *whole = mem_printf("%s%s", what, c->place);
    text_copy_printable(text, sizeof text, span_of(whole));
    free(whole);
    free(what);
    c->notes++;
    if (is_fixed)
        json_array_append_new(c->fixed, json_of_span(span_of(text)));
    json_t *amended = c->change->amended;
    for (size_t i = 0; i < json_array_size(amended); i++)
        if (span_is(json_span(json_array_get(amended, i)), text))
            return;
    json_array_append_new(amended, json_of_span(span_of(text)));
}

static char *describe(const char *name, const json_t *was, const json_t *is)
{
    struct buf text = {0};
    buf_add_text(&text, name);
    for (int i = 0; i < 2; i++) {
        const json_t *value = i ? is : was;
        buf_add_text(&text, i ? " and is now " : " was ");
        if (value)
            json_write(&text, value);
        else
            buf_add_text(&text, "unset");
    }
    return text.data;
}

static void set_or_delete(json_t *table, const char *name, json_t *value)
{
    if (value)
        json_object_set(table, name, value);
    else
        json_object_del(table, name);
}

static void note_row(struct comparison *c, const struct setting *row, const json_t *was,
                     const json_t *is)
{
    const char *name = setting_name(row);
    bool is_fixed = row->resume == RESUME_FIXED;
    if (row->is_digest)
        note_take(c, false, mem_strdup("the data, the code or the arguments have changed"));
    else if (strcmp(name, "trainer") == 0)
        note_take(
            c, is_fixed,
            mem_printf("it was made %s --no-trainer", json_is_true(was) ? "without" : "with"));
    else if (row->resume != RESUME_MAY_CHANGE)
        note_take(c, is_fixed, describe(row->label ? row->label : name, was, is));
}

static void compare_fields(struct comparison *c, enum setting_owner owner, json_t *stored,
                           const json_t *wanted)
{
    struct error unused = {0};
    struct fields before = fields_of_json(stored, "", &unused);
    bool keeps_ignoring = c->stored->origin.has_first_defaults && !c->may_amend;
    for (const struct setting *row = SETTINGS; row->key; row++) {
        const char *name = setting_name(row);
        json_t *is = json_object_get(wanted, name);
        if (row->owner != owner || setting_is_tuning(row) || (!is && row->use == USE_DERIVED))
            continue;
        json_t *was = setting_get(row, &before);
        if (json_same(was, is))
            continue;
        if (row->resume == RESUME_ONCE_IGNORED && keeps_ignoring && !was) {
            json_object_set_new(c->change->ignored, row->key, json_true());
            continue;
        }
        note_row(c, row, was, is);
        set_or_delete(stored, name, is);
    }
}

static void compare_rounds(struct comparison *c, enum source_kind kind)
{
    const char *name = SOURCE_KIND_NAMES[kind];
    json_t *was = json_object_get(c->json, name), *is = json_object_get(c->wanted, name);
    size_t notes = c->notes;
    if (was && is) {
        snprintf(c->place, sizeof c->place, ", in [%s]", name);
        compare_fields(c, OWNER_ROUNDS, was, is);
    } else if (was || is) {
        note_take(c, false, mem_printf("[%s] has been %s", name, is ? "added" : "removed"));
        set_or_delete(c->json, name, is);
    }
    c->place[0] = '\0';
    c->change->alters_rounds[kind] = c->notes > notes;
}

static void compare_sampling(struct comparison *c, json_t *stored, json_t *wanted)
{
    json_t *was = json_copy(json_object_get(stored, "sampling"));
    json_t *is = json_copy(json_object_get(wanted, "sampling"));
    size_t notes = c->notes;
    for (const char *found; (found = sampling_difference(was, is));) {
        char *key = mem_strdup(found);
        json_t *values[] = {sampling_remove(was, key), sampling_remove(is, key)};
        note_take(c, false, describe(key, values[0], values[1]));
        json_decref(values[0]);
        json_decref(values[1]);
        free(key);
    }
    json_decref(was);
    json_decref(is);
    if (c->notes == notes)
        json_object_set(wanted, "sampling", json_object_get(stored, "sampling"));
    json_object_set(stored, "sampling", json_object_get(wanted, "sampling"));
}

static enum source_kind kind_of(const json_t *source)
{
    int kind = SOURCE_TRAIN;
    while (strcmp(SOURCE_KIND_NAMES[kind], json_text_at(source, "kind")) != 0)
        kind++;
    return (enum source_kind)kind;
}

static char *name_source(const json_t *source)
{
    const char *name = json_text_at(source, "name");
    return kind_of(source) == SOURCE_TRAIN
               ? mem_printf("the environment %s", name)
               : mem_printf("the environment %s of [%s]", name, json_text_at(source, "kind"));
}

static void note_source(struct comparison *c, const json_t *source, const char *what)
{
    char *name = name_source(source);
    note_take(c, false, mem_printf("%s has been %s", name, what));
    free(name);
    c->change->alters_rounds[kind_of(source)] = true;
}

/* Changes `stored` into `wanted`. Returns whether more differs than its share of the mix. */
static bool compare_source(struct comparison *c, json_t *stored, json_t *wanted)
{
    char *name = name_source(stored);
    snprintf(c->place, sizeof c->place, ", in %s", name);
    free(name);
    json_t *was = json_object_get(stored, "ratio"), *is = json_object_get(wanted, "ratio");
    if (kind_of(stored) == SOURCE_TRAIN && !json_same(was, is))
        note_take(c, false, describe("ratio", was, is));
    set_or_delete(stored, "ratio", is);
    size_t notes = c->notes;
    compare_sampling(c, stored, wanted);
    compare_fields(c, OWNER_SOURCE, stored, wanted);
    c->place[0] = '\0';
    return c->notes > notes;
}

/* Earlier releases could give two sources one name, which no run file can now ask for. Such a run
 * goes on under its stored names, because its streams hold them. */
static bool has_clashing_names(const struct settings *s)
{
    for (const struct source *a = s->sources; a < s->sources + s->source_count; a++)
        for (const struct source *b = s->sources; b < a; b++)
            if (!a->retired && !b->retired && source_is_namesake(a, b))
                return true;
    return false;
}

static bool is_named_as(const struct source *source, const json_t *other)
{
    return source->kind == kind_of(other) && strcmp(source->name, json_text_at(other, "name")) == 0;
}

/* Whether what the run has recorded of a stored source would mean the same under `source`. */
static bool can_hold(const struct comparison *c, size_t index, const json_t *source)
{
    const struct source *stored = &c->stored->sources[index];
    const json_t *rounds = json_object_get(c->json, SOURCE_KIND_NAMES[stored->kind]);
    return !c->is_wanted[index] && is_named_as(stored, source) &&
           strcmp(stored->examples_print, json_text_at(source, "examples_fingerprint")) == 0 &&
           stored->group_size == json_integer_at(source, "rollouts_per_example") &&
           (!rounds || settings_interval(c->stored, index) == json_integer_at(rounds, "interval"));
}

static void take_source(struct comparison *c, size_t at, json_t *wanted)
{
    const struct settings *s = c->stored;
    if (!c->may_amend && at < s->source_count && has_clashing_names(s))
        json_object_set_new(wanted, "name", json_string(s->sources[at].name));
    size_t former = 0;
    while (former < s->source_count && (c->is_wanted[former] || s->sources[former].retired ||
                                        !is_named_as(&s->sources[former], wanted)))
        former++;
    bool is_new = former == s->source_count, is_altered = is_new;
    json_t *source = json_copy(is_new ? wanted : json_array_get(c->sources, former));
    /* A run from before there were neutral values goes on without them, until it is amended. */
    if (s->tokens)
        sampling_add_neutral(json_object_get(wanted, "sampling"),
                             c->may_amend ? NULL : json_object_get(source, "sampling"));
    if (is_new)
        note_source(c, source, "added");
    else
        is_altered = compare_source(c, source, wanted);
    c->change->alters_rounds[kind_of(source)] |= is_altered;

    size_t index = c->may_amend ? 0 : former;
    while (c->may_amend && index < s->source_count && !can_hold(c, index, source))
        index++;
    if (index < s->source_count) {
        c->is_wanted[index] = true;
        c->change->is_altered[index] = is_altered;
        json_array_set_new(c->sources, index, source);
    } else {
        index = json_array_size(c->sources);
        json_array_append_new(c->sources, source);
    }
    c->change->source_of[at] = index;
}

static bool is_replaced(const struct comparison *c, const struct source *source)
{
    const json_t *wanted = json_object_get(c->wanted, "sources");
    for (size_t i = 0; i < json_array_size(wanted); i++)
        if (is_named_as(source, json_array_get(wanted, i)))
            return true;
    return false;
}

static void retire_unwanted(struct comparison *c)
{
    for (size_t i = 0; i < c->stored->source_count; i++) {
        json_t *source = json_array_get(c->sources, i);
        if (c->is_wanted[i] || c->stored->sources[i].retired)
            continue;
        if (!is_replaced(c, &c->stored->sources[i]))
            note_source(c, source, "removed");
        c->change->is_altered[i] = true;
        json_object_update_new(source, json_pack("{sb sI}", "retired", true, "interval",
                                                 (json_int_t)settings_interval(c->stored, i)));
    }
}

static void compare_count(struct comparison *c, const char *key, int64_t was, int64_t is)
{
    if (was != is)
        note_take(c, true,
                  mem_printf("%s was %lld and is now %lld", key, (long long)was, (long long)is));
}

/* In the run file's keys, of which `groups_per_step` is the quotient. */
static void compare_batches(struct comparison *c, const json_t *source)
{
    int64_t was = c->stored->sources[0].group_size;
    int64_t is = json_integer_at(source, "rollouts_per_example");
    json_t *groups = json_object_get(c->wanted, "groups_per_step");
    compare_count(c, "batch_size", was * c->stored->groups_per_step,
                  is * json_integer_value(groups));
    compare_count(c, "rollouts_per_example", was, is);
    json_object_set(c->json, "groups_per_step", groups);
}

static void compare(struct comparison *c)
{
    json_t *sources = json_object_get(c->wanted, "sources");
    json_object_set(c->json, "tuning", json_object_get(c->wanted, "tuning"));
    compare_batches(c, json_array_get(sources, 0));
    compare_fields(c, OWNER_RUN, c->json, c->wanted);
    for (int kind = SOURCE_EVAL; kind < SOURCE_KINDS; kind++)
        compare_rounds(c, (enum source_kind)kind);
    for (size_t at = 0; at < json_array_size(sources); at++)
        take_source(c, at, json_array_get(sources, at));
    retire_unwanted(c);
    if (c->may_amend && c->stored->origin.has_first_defaults && c->stored->tokens &&
        !json_object_get(c->json, "token_input"))
        note_take(c, false, mem_strdup("token_input was false and is now \"auto\""));
    if (c->may_amend && json_array_size(c->sources) > SETTINGS_MAX_SOURCES)
        note_take(c, true,
                  mem_printf("it would have had more than %d environments, counting those that "
                             "were removed or replaced",
                             SETTINGS_MAX_SOURCES));
}

static void refuse(const struct comparison *c, const json_t *changes, const char *remedy,
                   struct error *err)
{
    struct buf list = {0};
    size_t shown = 0, count = json_array_size(changes);
    for (; shown < count; shown++) {
        struct span text = json_span(json_array_get(changes, shown));
        if (list.size + text.size > MAX_LIST_BYTES)
            break;
        buf_printf(&list, "%s; ", text.data);
    }
    if (shown < count)
        buf_printf(&list, "and %zu more; ", count - shown);
    error_set(err, ERROR_INVALID, "the run \"%s\" exists and cannot be %s: %s%s", c->stored->name,
              c->may_amend ? "amended" : "resumed", buf_text(&list), remedy);
    buf_free(&list);
}

bool settings_change_make(struct settings_change *change, const struct settings *stored,
                          const json_t *wanted, bool may_amend, struct error *err)
{
    *change = (struct settings_change){.amended = json_array(), .ignored = json_object()};
    struct comparison c = {.stored = stored,
                           .json = json_deep_copy(stored->json),
                           .wanted = json_deep_copy(wanted),
                           .may_amend = may_amend,
                           .fixed = json_array(),
                           .change = change};
    c.sources = json_object_get(c.json, "sources");
    compare(&c);
    if (json_array_size(c.fixed))
        refuse(&c, c.fixed, "such a change needs a new run, so pass a new --name, or undo it", err);
    else if (c.notes && !may_amend)
        refuse(&c, change->amended,
               "pass --amend to apply the change, undo it, or start a new run with --name", err);
    else
        change->settings = settings_from_json(c.json, err);
    if (change->settings)
        change->settings->origin = stored->origin;
    json_decref(c.json);
    json_decref(c.wanted);
    json_decref(c.fixed);
    return change->settings != NULL;
}

void settings_change_free(struct settings_change *change)
{
    settings_free(change->settings);
    json_decref(change->amended);
    json_decref(change->ignored);
    *change = (struct settings_change){0};
}
