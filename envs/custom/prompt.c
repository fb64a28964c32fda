#include "envs/custom/prompt.h"

#include <ctype.h>

#include "base/text.h"
#include "envs/env_type.h"

struct prompt_plan prompt_plan_open(struct fields *top)
{
    fields_require(top, "prompt");
    struct fields f = fields_table(top, "prompt");
    struct prompt_plan plan = {.place = f};
    plan.system = template_read(&f, "system");
    plan.user = template_read(&f, "user");
    plan.answer = gold_plan_open(&f);
    const char *messages = fields_string(&f, "messages", NULL);
    plan.messages = messages ? template_field_name(span_of(messages)) : NULL;
    if (plan.messages && fields_any(&f, "user"))
        fields_refuse(&f, "messages", "cannot be combined with `user`; keep one");
    if (f.table && !plan.messages)
        fields_require(&f, "user");
    fields_close(&f);
    return plan;
}

void prompt_plan_free(struct prompt_plan *plan)
{
    template_free(&plan->system);
    template_free(&plan->user);
    gold_plan_free(&plan->answer);
    free(plan->messages);
}

/* A fault in a row may as well be a fault in the definition, so both are named. */
static void blame_key(const struct prompt_plan *plan, const char *key, struct row *row)
{
    fields_blame(&plan->place, key, "does not fit", row->err);
}

static void fill(const struct prompt_plan *plan, const char *key, const struct text_template *t,
                 bool may_be_empty, struct row *row, struct buf *out)
{
    if (!row_ok(row))
        return;
    template_fill(t, row, out);
    if (!may_be_empty && !text_trim(buf_span(out)).size)
        row_refuse(row, NULL, "leaves it empty; fill the row in, or remove it");
    if (!row_ok(row))
        blame_key(plan, key, row);
}

/* Parquet gives every message the keys of all, as nulls, which servers refuse. */
static json_t *without_nulls(json_t *message)
{
    json_t *copy = mem_check(json_object()), *value;
    const char *key;
    json_object_foreach (message, key, value)
        if (!json_is_null(value))
            json_object_set(copy, key, value);
    return copy;
}

static json_t *read_message(struct row *row, const char *field, size_t index, json_t *given)
{
    static const char *const ROLES[] = {"system", "user", "assistant", "tool", "developer", NULL};
    json_t *message = without_nulls(given);
    /* A row of its own, so that messages decoded from a cell are reached in the same way. */
    struct row one = *row;
    const char *role_path = row_path(&one, "%s[%zu].role", field, index);
    one.value = json_pack("{sO*}", role_path, json_object_get(message, "role"));
    if (!json_object_get(message, "role"))
        row_refuse(&one, role_path, "is missing; a message has `role` and `content`");
    json_object_set_new(message, "role", json_string(ROLES[row_choice(&one, role_path, ROLES)]));
    json_decref(one.value);

    const json_t *content = json_object_get(message, "content");
    if (content ? !json_is_string(content) && !json_is_array(content)
                : !json_object_get(message, "tool_calls"))
        row_refuse(row, row_path(row, "%s[%zu].content", field, index), "must be a string");
    return message;
}

static void add_ready_messages(const struct prompt_plan *plan, struct row *row, json_t *prompt)
{
    json_t *given = row_list(row, plan->messages), *item;
    size_t index;
    json_array_foreach (given, index, item) {
        json_t *message = read_message(row, plan->messages, index, item);
        if (index == 0 && strcmp(json_text_at(message, "role"), "system") == 0)
            json_array_clear(prompt);
        json_array_append_new(prompt, message);
    }
    if (!json_array_size(given))
        row_refuse(row, plan->messages, "holds no message");
    const json_t *last = json_array_get(prompt, json_array_size(prompt) - 1);
    if (span_is(json_span(json_object_get(last, "role")), "assistant"))
        row_refuse(row, plan->messages,
                   "ends with an assistant message, which would show the model the answer; move "
                   "that message to a field of its own, and name the field in `answer`");
    if (!row_ok(row))
        blame_key(plan, "messages", row);
}

/* A fixed question is allowed, unless it is a field's name, or has one in single braces. */
static void check_fixed_question(const struct prompt_plan *plan, struct row *row, const char *text)
{
    for (const char *at = text; at && row_ok(row); at = strchr(at, '{')) {
        bool is_braced = *at == '{';
        bool is_latex = at > text && isalpha((unsigned char)at[-1]);
        at += is_braced;
        char *name = span_dup(text_trim((struct span){at, strcspn(at, is_braced ? "}" : "")}));
        if (!is_latex && row_find(row, name)) {
            row_refuse(row, name, "is a field, but every row would ask its name; write {{%s}}",
                       name);
            blame_key(plan, "user", row);
        }
        free(name);
    }
}

json_t *prompt_plan_messages(const struct prompt_plan *plan, struct row *row)
{
    json_t *prompt = prompt_new("");
    struct buf text = {0};
    fill(plan, "system", &plan->system, true, row, &text);
    if (text.size)
        prompt_add(prompt, "system", buf_span(&text));
    buf_free(&text);
    if (!plan->messages) {
        fill(plan, "user", &plan->user, false, row, &text);
        if (!template_has_placeholder(&plan->user))
            check_fixed_question(plan, row, buf_text(&text));
        prompt_add(prompt, "user", buf_span(&text));
    } else if (row_ok(row)) {
        add_ready_messages(plan, row, prompt);
    }
    buf_free(&text);
    return prompt;
}

void prompt_plan_answer(const struct prompt_plan *plan, struct row *row, struct buf *out)
{
    if (!row_ok(row))
        return;
    gold_plan_fill(&plan->answer, row, out);
    if (!row_ok(row))
        blame_key(plan, "answer", row);
}
