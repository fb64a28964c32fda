#include "envs/custom/gold.h"

#include "base/text.h"
#include "envs/scoring/boxed.h"

#define SKIP_HINT "to leave such rows out, add skip_blank_answers = true to [data]"

enum { MAX_QUOTED_BYTES = 80 };

static bool reshapes(const struct gold_plan *plan)
{
    return plan->after || plan->is_in_box || plan->choices;
}

struct gold_plan gold_plan_open(struct fields *prompt)
{
    struct gold_plan plan = {.stored = template_read(prompt, "answer")};
    plan.after = fields_string(prompt, "answer_after", NULL);
    plan.is_in_box = fields_bool(prompt, "answer_in_box", false);
    plan.choices = fields_any(prompt, "answer_choices");
    plan.first_index = fields_int(prompt, "answer_first_index", 0, 0, 1);
    if (!json_is_string(plan.choices))
        plan.choices = fields_names(prompt, "answer_choices");
    if (plan.after && !*plan.after)
        fields_refuse(prompt, "answer_after", "is empty; give a mark such as \"####\"");
    if (!plan.choices && fields_any(prompt, "answer_first_index"))
        fields_refuse(prompt, "answer_first_index", "needs `answer_choices`; add that");
    if (reshapes(&plan))
        fields_require(prompt, "answer");
    return plan;
}

void gold_plan_free(struct gold_plan *plan)
{
    template_free(&plan->stored);
}

/* Returns NULL, or the mark that `text` lacks. */
static const char *cut_out(const struct gold_plan *plan, struct span *text)
{
    if (plan->after) {
        size_t at = text_find_last(*text, plan->after);
        if (at == TEXT_NOT_FOUND)
            return plan->after;
        *text = span_slice(*text, at + strlen(plan->after), text->size);
    }
    return plan->is_in_box && !boxed_find(*text, text) ? "\\boxed{}" : NULL;
}

bool gold_plan_is_blank(const struct gold_plan *plan, const struct row *row)
{
    struct row trial = *row;
    trial.err = &(struct error){0};
    struct buf stored = {0};
    template_fill(&plan->stored, &trial, &stored);
    struct span text = buf_span(&stored);
    cut_out(plan, &text);
    bool is_blank = plan->stored.count && (!row_ok(&trial) || !text_trim(text).size);
    buf_free(&stored);
    return is_blank;
}

static void add_choice(const struct gold_plan *plan, struct row *row, struct span text,
                       struct buf *out)
{
    json_t *choices = json_incref(plan->choices);
    if (json_is_string(plan->choices)) {
        json_decref(choices);
        char *field = template_field_name(json_span(plan->choices));
        choices = template_list_at(row, field);
        free(field);
    }
    /* pandas writes 2 as 2.0 in a column with gaps. */
    struct span digits = text_ends_with(text, ".0") ? span_slice(text, 0, text.size - 2) : text;
    int64_t index, last = plan->first_index + (int64_t)json_array_size(choices) - 1;
    if (text_to_int(digits, &index) && index >= plan->first_index && index <= last)
        json_write_as_text(out, json_array_get(choices, (size_t)(index - plan->first_index)));
    else
        row_refuse(row, NULL,
                   "has the answer \"%.*s\", but its choices are numbered %lld to %lld; check "
                   "`answer_choices` and `answer_first_index`",
                   SPAN_ARGS(text_cut(text, MAX_QUOTED_BYTES)), (long long)plan->first_index,
                   (long long)last);
    json_decref(choices);
}

/* A fixed answer is allowed, unless it was plainly meant as a placeholder. */
static void check_fixed(struct row *row, struct span text)
{
    if (text_starts_with(text, "{") && text_ends_with(text, "}"))
        text = text_trim(span_slice(text, 1, text.size - 1));
    char *name = span_dup(text);
    if (row_find(row, name))
        row_refuse(row, name, "is a field, but its name would be the answer; write {{%s}}", name);
    free(name);
}

void gold_plan_fill(const struct gold_plan *plan, struct row *row, struct buf *out)
{
    if (!plan->stored.count)
        return;
    struct buf stored = {0};
    template_fill(&plan->stored, row, &stored);
    /* In the first row, the field's name is more likely to be wrong. */
    if (!row_ok(row) && row->number > 1)
        error_set(row->err, row->err->kind, "%s; " SKIP_HINT, row->err->text);
    struct span text = text_trim(buf_span(&stored));
    if (!template_has_placeholder(&plan->stored))
        check_fixed(row, text);
    const char *lacking = text.size ? cut_out(plan, &text) : NULL;
    text = text_trim(text);
    if (lacking)
        row_refuse(row, NULL, "has no %s in its answer; add that, or remove the row", lacking);
    else if (text.size && plan->choices)
        add_choice(plan, row, text, out);
    else
        buf_add_span(out, text);
    if (!text_trim(buf_span(out)).size)
        row_refuse(row, NULL, "leaves it empty; " SKIP_HINT);
    buf_free(&stored);
}

bool gold_plan_gives_list(const struct gold_plan *plan, struct row *row)
{
    return !reshapes(plan) && template_gives_list(&plan->stored, row);
}
