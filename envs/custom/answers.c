#include "envs/custom/answers.h"

#include <math.h>

#include "base/text.h"
#include "envs/custom/number.h"

#define ACCEPTED_KEY "accepted_answers"

enum { MAX_QUOTED_BYTES = 80 };

static bool matches(const struct comparison *c, const struct attempt *attempt, struct span gold)
{
    return attempt_gives(attempt, gold, c->ignore_case ? text_equal_folded : span_equal);
}

static bool is_near(const struct comparison *c, struct span given, struct span gold)
{
    long double a, b;
    if (!number_parse(given, &a) || !number_parse(gold, &b))
        return false;
    long double scale = c->scales_tolerance ? fminl(1, fabsl(b)) : 1;
    long double allowed = c->tolerance * scale + c->relative_tolerance * fabsl(b);
    return fabsl(a - b) <= allowed && (allowed >= 1 || !number_integers_differ(given, gold));
}

static void accept_text(json_t *accepted, struct span text)
{
    if (text_trim(text).size)
        json_array_append_new(accepted, json_of_span(text_trim(text)));
}

static void accept_items(json_t *accepted, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        struct buf text = {0};
        if (!json_is_null(item))
            json_write_as_text(&text, item);
        accept_text(accepted, buf_span(&text));
        buf_free(&text);
    }
}

/* A new list of strings, from a list written as JSON or from text with separators. */
static json_t *split_gold(const struct comparison *c, struct span gold)
{
    json_t *accepted = mem_check(json_array());
    json_t *list = json_parse(gold, &(struct error){0});
    if (json_is_array(list)) {
        accept_items(accepted, list);
    } else {
        size_t at = 0;
        for (size_t end;
             c->separator && (end = text_find(gold, c->separator, at)) != TEXT_NOT_FOUND;
             at = end + strlen(c->separator))
            accept_text(accepted, span_slice(gold, at, end));
        accept_text(accepted, span_slice(gold, at, gold.size));
    }
    json_decref(list);
    return accepted;
}

static bool is_accepted(const struct comparison *c, const struct attempt *attempt)
{
    json_t *kept = json_object_get(json_object_get(attempt->example, "info"), ACCEPTED_KEY);
    json_t *accepted = json_is_array(kept) ? json_incref(kept) : split_gold(c, attempt->gold);
    bool found = false;
    for (size_t i = 0; i < json_array_size(accepted) && !found; i++)
        found = matches(c, attempt, json_span(json_array_get(accepted, i)));
    json_decref(accepted);
    return found;
}

static double compare(const void *comparison, const struct attempt *attempt)
{
    const struct comparison *c = comparison;
    if (!attempt->has_answer)
        return 0;
    switch (c->kind) {
    case COMPARE_EXACT:
        return matches(c, attempt, attempt->gold);
    case COMPARE_NUMERIC:
        return is_near(c, attempt->answer, attempt->gold);
    case COMPARE_ONE_OF:
        return is_accepted(c, attempt);
    }
    abort();
}

struct reward comparison_open(struct comparison *c, enum comparison_kind kind, struct fields *f)
{
    *c = (struct comparison){.kind = kind};
    if (kind == COMPARE_NUMERIC) {
        c->tolerance = fields_number(f, "tolerance", 1e-9, 0, 1e18);
        c->scales_tolerance = !fields_any(f, "tolerance");
        c->relative_tolerance = fields_number(f, "relative_tolerance", 0, 0, 1);
        c->thousands_commas = fields_bool(f, "thousands_commas", false);
    } else {
        c->ignore_case = fields_bool(f, "ignore_case", false);
    }
    if (kind == COMPARE_ONE_OF)
        c->separator = fields_string(f, "separator", NULL);
    if (c->separator && !*c->separator)
        fields_refuse(f, "separator", "is empty; give one such as \"|\", or remove it");
    return (struct reward){.measure_with = compare, .arg = c};
}

static void check_number(const struct comparison *c, struct row *row, struct span gold)
{
    long double value;
    struct span quoted = text_cut(gold, MAX_QUOTED_BYTES);
    if (!number_parse(gold, &value))
        row_refuse(row, NULL,
                   "has the answer \"%.*s\", but a numeric reward needs a number such as 1234.5",
                   SPAN_ARGS(quoted));
    else if (!c->thousands_commas && text_count(gold, ",") == 1 && !text_count(gold, "."))
        row_refuse(row, NULL,
                   "has the answer \"%.*s\", whose comma may mark thousands or decimals; write "
                   "decimals with a point, or set `thousands_commas = true` in the reward",
                   SPAN_ARGS(quoted));
}

static void check_list(struct row *row, struct span gold)
{
    json_t *list = json_parse(gold, &(struct error){0});
    if (!list)
        row_refuse(row, NULL,
                   "has the answer \"%.*s\", which starts like a list but is not JSON; write each "
                   "accepted answer in double quotes, as in [\"a\", \"[0, 1)\"]",
                   SPAN_ARGS(text_cut(gold, MAX_QUOTED_BYTES)));
    json_decref(list);
}

static void move_accepted(const struct comparison *c, struct row *row, struct buf *gold,
                          json_t *info)
{
    struct span text = text_trim(buf_span(gold));
    if (text_starts_with(text, "["))
        check_list(row, text);
    json_t *accepted = split_gold(c, text);
    if (!json_array_size(accepted))
        row_refuse(row, NULL, "has no accepted answer; add one, or remove the row");
    buf_truncate(gold, 0);
    buf_add_span(gold, json_span(json_array_get(accepted, 0)));
    json_object_set_new(info, ACCEPTED_KEY, accepted);
}

void comparison_prepare(const struct comparison *c, struct row *row, struct buf *gold, bool is_list,
                        json_t *info)
{
    if (c->kind == COMPARE_NUMERIC)
        check_number(c, row, text_trim(buf_span(gold)));
    else if (c->kind == COMPARE_ONE_OF)
        move_accepted(c, row, gold, info);
    else if (is_list)
        row_refuse(row, NULL,
                   "has a list as its answer, but an exact reward needs one text; use the reward "
                   "type \"one_of\", or pick an item, as in {{answers[0]}}");
}
