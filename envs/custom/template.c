#include "envs/custom/template.h"

#include "base/text.h"

#define ESCAPED_BRACES "{{\"{{\"}}"
#define EACH "#each "
#define INDEX "[i]"
#define SYNTAX_HINT "write a placeholder as {{field}}, and two plain braces as " ESCAPED_BRACES

enum { MAX_FIELD_BYTES = 120 };

struct template_part {
    enum part_kind { PART_TEXT, PART_FIELD, PART_OPTIONAL, PART_EACH, PART_END } kind;
    struct span text; /* The text itself, or a field's path. */
};

static void add_part(struct text_template *t, enum part_kind kind, struct span text)
{
    t->parts = mem_grow(t->parts, t->count, &t->capacity, sizeof *t->parts);
    t->parts[t->count++] = (struct template_part){kind, text};
}

/* Each of these returns what is wrong, or NULL. */
static const char *add_tag(struct text_template *t, struct span tag, bool *in_each)
{
    enum part_kind kind = PART_FIELD;
    if (span_is(tag, "/each")) {
        add_part(t, PART_END, tag);
        bool was_open = *in_each;
        *in_each = false;
        return was_open ? NULL : "has {{/each}} with no {{#each list}} before it";
    }
    if (text_starts_with(tag, EACH)) {
        if (*in_each)
            return "has one {{#each}} inside another, which is not supported";
        *in_each = true;
        kind = PART_EACH;
        tag = text_trim(span_slice(tag, strlen(EACH), tag.size));
    } else if (text_ends_with(tag, "?")) {
        kind = PART_OPTIONAL;
        tag = text_trim(span_slice(tag, 0, tag.size - 1));
    }
    if (!tag.size || tag.size > MAX_FIELD_BYTES || text_count(tag, "{") || text_count(tag, "\n"))
        return "has double braces that hold no field's name; " SYNTAX_HINT;
    add_part(t, kind, tag);
    return NULL;
}

/* In a run of braces the last two open the placeholder, as in \boxed{{{answer}}}. */
static size_t find_opening(struct span text, size_t from)
{
    size_t at = text_find(text, "{{", from);
    while (at != TEXT_NOT_FOUND && text_starts_with(span_slice(text, at, text.size), "{{{"))
        at++;
    return at;
}

static const char *parse(struct text_template *t, struct span text)
{
    bool in_each = false;
    size_t at = 0;
    for (size_t open; (open = find_opening(text, at)) != TEXT_NOT_FOUND;) {
        if (text_starts_with(span_slice(text, open, text.size), ESCAPED_BRACES)) {
            add_part(t, PART_TEXT, span_slice(text, at, open + 2));
            at = open + strlen(ESCAPED_BRACES);
            continue;
        }
        add_part(t, PART_TEXT, span_slice(text, at, open));
        size_t close = text_find(text, "}}", open);
        if (close == TEXT_NOT_FOUND)
            return "has {{ with no }} after it; " SYNTAX_HINT;
        const char *problem = add_tag(t, text_trim(span_slice(text, open + 2, close)), &in_each);
        if (problem)
            return problem;
        at = close + 2;
    }
    if (at < text.size)
        add_part(t, PART_TEXT, span_slice(text, at, text.size));
    return in_each ? "has {{#each}} with no {{/each}} after it" : NULL;
}

/* LaTeX commands whose backslash TOML's double quotes turn into a control character. A tab is also
 * typed on purpose, so it counts only before the rest of a command. */
static void check_backslashes(struct fields *f, const char *key, const char *text)
{
    static const struct {
        const char *found, *character, *command;
    } MANGLED[] = {
        {"\b", "backspace", "boxed"},  {"\f", "form feed", "frac"}, {"\text{", "tab", "text"},
        {"\textbf{", "tab", "textbf"}, {"\times", "tab", "times"},  {"\theta", "tab", "theta"},
    };
    for (size_t i = 0; i < COUNT_OF(MANGLED); i++) {
        const char *command = MANGLED[i].command;
        if (strstr(text, MANGLED[i].found))
            fields_refuse(f, key,
                          "holds a %s, which is what TOML makes of the \\%c in \"\\%s\"; "
                          "write \\\\%s, or use single quotes",
                          MANGLED[i].character, *command, command, command);
    }
}

struct text_template template_read(struct fields *f, const char *key)
{
    struct text_template t = {0};
    const char *text = fields_string(f, key, "");
    const char *problem = parse(&t, span_of(text));
    if (problem)
        fields_refuse(f, key, "%s", problem);
    check_backslashes(f, key, text);
    return t;
}

void template_free(struct text_template *t)
{
    free(t->parts);
    *t = (struct text_template){0};
}

static const char *path_of(struct row *row, struct span field, size_t index)
{
    size_t at = text_find(field, INDEX, 0);
    if (index == SIZE_MAX || at == TEXT_NOT_FOUND)
        return row_path(row, "%.*s", SPAN_ARGS(field));
    return row_path(row, "%.*s[%zu]%.*s", SPAN_ARGS(span_slice(field, 0, at)), index,
                    SPAN_ARGS(span_slice(field, at + strlen(INDEX), field.size)));
}

/* A new reference, or NULL. A path may lead into a cell that is written as JSON. */
static json_t *look_up(const struct row *row, const char *path)
{
    json_t *value = json_incref(row_find(row, path));
    if (value || !row->cells)
        return value;
    char *column = span_dup((struct span){path, strcspn(path, ".[")});
    json_t *decoded = json_parse(json_span(row_find(row, column)), &(struct error){0});
    struct row cell = {.value = json_pack("{s#o*}", column, (int)strlen(column), decoded)};
    value = json_incref(row_find(&cell, path));
    json_decref(cell.value);
    free(column);
    return value;
}

static void fill_part(const struct template_part *part, struct row *row, size_t index,
                      struct buf *out)
{
    if (part->kind == PART_TEXT) {
        buf_add_span(out, part->text);
        return;
    }
    const char *path = path_of(row, part->text, index);
    json_t *value = look_up(row, path);
    bool is_empty_cell = row->cells && json_is_string(value) && !text_trim(json_span(value)).size;
    if (part->kind == PART_FIELD && !value)
        row_any(row, path);
    else if (part->kind == PART_FIELD && is_empty_cell)
        row_refuse(row, path, "is empty; fill it in, or allow that with {{%s?}}", path);
    else
        json_write_as_text(out, value);
    json_decref(value);
}

json_t *template_list_at(struct row *row, const char *path)
{
    json_t *value = look_up(row, path);
    if (json_is_array(value))
        return value;
    json_decref(value);
    return json_incref(row_list(row, path));
}

char *template_field_name(struct span given)
{
    struct span name = text_trim(given);
    if (text_starts_with(name, "{{") && text_ends_with(name, "}}"))
        name = text_trim(span_slice(name, 2, name.size - 2));
    return span_dup(name);
}

static size_t count_items(struct row *row, struct span field)
{
    json_t *list = template_list_at(row, path_of(row, field, SIZE_MAX));
    size_t count = json_array_size(list);
    json_decref(list);
    return count;
}

/* Returns the part that ends the loop. */
static const struct template_part *fill_each(const struct template_part *each, struct row *row,
                                             struct buf *out)
{
    const struct template_part *end = each;
    while (end->kind != PART_END)
        end++;
    for (size_t i = 0, count = count_items(row, each->text); i < count; i++)
        for (const struct template_part *part = each + 1; part < end; part++)
            fill_part(part, row, i, out);
    return end;
}

void template_fill(const struct text_template *t, struct row *row, struct buf *out)
{
    for (size_t i = 0; i < t->count; i++) {
        if (t->parts[i].kind == PART_EACH)
            i = (size_t)(fill_each(&t->parts[i], row, out) - t->parts);
        else
            fill_part(&t->parts[i], row, SIZE_MAX, out);
    }
}

bool template_has_placeholder(const struct text_template *t)
{
    for (size_t i = 0; i < t->count; i++)
        if (t->parts[i].kind != PART_TEXT)
            return true;
    return false;
}

bool template_uses(const struct text_template *t, const char *field)
{
    for (size_t i = 0; i < t->count; i++)
        if (t->parts[i].kind != PART_TEXT && span_is(t->parts[i].text, field))
            return true;
    return false;
}

bool template_gives_list(const struct text_template *t, struct row *row)
{
    const struct template_part *only = NULL;
    for (size_t i = 0; i < t->count; i++) {
        if (t->parts[i].kind == PART_TEXT && !text_trim(t->parts[i].text).size)
            continue;
        if (only || t->parts[i].kind == PART_TEXT)
            return false;
        only = &t->parts[i];
    }
    json_t *value = only ? look_up(row, path_of(row, only->text, SIZE_MAX)) : NULL;
    struct span cell = row->cells ? text_trim(json_span(value)) : span_of("");
    bool is_list =
        json_is_array(value) || text_starts_with(cell, "[\"") || text_starts_with(cell, "['");
    json_decref(value);
    return is_list;
}
