#include "envs/saved/rollout.h"

#include "base/text.h"

#define FACTS_KEY "saved_facts"

/* vf-eval saves some objects as JSON inside a string. Returns a new reference, or NULL. */
static json_t *unwrap_object(json_t *value)
{
    struct error ignored = {0};
    json_t *object =
        json_is_string(value) ? json_parse(json_span(value), &ignored) : json_incref(value);
    if (json_is_object(object))
        return object;
    json_decref(object);
    return NULL;
}

/* In a record's words, or verifiers'. A single turn that was answered counts there as having
 * reached its limit. */
static enum stop read_stop(struct row *row)
{
    enum stop stop;
    if (stop_parse(json_span(row_find(row, "stop")), &stop))
        return stop;
    struct span condition = json_span(row_find(row, "stop_condition"));
    if (span_is(condition, "prompt_too_long"))
        return STOP_CONTEXT;
    if (text_count(condition, "timeout"))
        return STOP_TIMEOUT;
    if (json_is_true(row_find(row, "is_truncated")))
        return STOP_MAX_TOKENS;
    bool has_tools = json_array_size(row_find(row, "tool_defs"));
    return has_tools && span_is(condition, "max_turns_reached") ? STOP_MAX_TURNS : STOP_ANSWERED;
}

static json_int_t read_count(const struct row *row, const char *field)
{
    const json_t *usage = row_find(row, row_find(row, "usage") ? "usage" : "token_usage");
    const json_t *count = json_object_get(usage, field);
    double value = json_is_number(count) ? json_number_value(count) : -1;
    return value >= 0 && value <= UINT32_MAX ? (json_int_t)value : -1;
}

void saved_facts(const json_t *example, struct rollout_facts *facts)
{
    const json_t *kept = json_object_get(example, FACTS_KEY);
    if (kept && stop_parse(json_span(json_array_get(kept, 0)), &facts->stop)) {
        facts->input_tokens = json_integer_value(json_array_get(kept, 1));
        facts->output_tokens = json_integer_value(json_array_get(kept, 2));
    }
}

json_t *saved_example(struct row *row)
{
    /* vf-eval, whose rows have an `example_id`, leaves an empty answer out. */
    bool may_lack_answer = row_find(row, "example_id") || row_find(row, "info");
    struct buf answer = {0};
    json_write_as_text(&answer, may_lack_answer ? row_find(row, "answer") : row_any(row, "answer"));
    json_t *info = row_find(row, "info") ? unwrap_object(row_find(row, "info")) : json_object();
    if (!info)
        row_refuse(row, "info", "must be an object");
    json_t *example = json_pack("{sO* so so*}", "prompt", row_find(row, "prompt"), "answer",
                                json_of_span(buf_span(&answer)), "info", info);
    json_object_set_new(example, FACTS_KEY,
                        json_pack("[s II]", STOP_NAMES[read_stop(row)],
                                  read_count(row, "input_tokens"),
                                  read_count(row, "output_tokens")));
    buf_free(&answer);
    return example;
}

/* The text parts are joined and trimmed, as verifiers does. */
static void add_parts(struct buf *out, const json_t *parts)
{
    struct buf joined = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (!span_is(json_span(json_object_get(part, "type")), "text"))
            continue;
        buf_add_text(&joined, " ");
        buf_add_span(&joined, json_span(json_object_get(part, "text")));
    }
    buf_add_span(out, text_trim(buf_span(&joined)));
    buf_free(&joined);
}

static void read_text(struct row *row, size_t index, const char *key, struct buf *out)
{
    const char *field = row_path(row, "completion[%zu].%s", index, key);
    const json_t *value = row_find(row, field);
    if (json_is_array(value))
        add_parts(out, value);
    else if (value)
        buf_add_span(out, row_text(row, field));
}

/* A call is OpenAI's, with a nested `function`, or verifiers' flat one. */
static void read_calls(struct row *row, size_t index, struct message *m)
{
    const char *field = row_path(row, "completion[%zu].tool_calls", index);
    const json_t *calls = row_find(row, field) ? row_list(row, field) : NULL;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *saved = unwrap_object(json_array_get(calls, i));
        if (!saved)
            row_refuse(row, field, "must hold objects, or strings with objects in JSON");
        const json_t *nested = json_object_get(saved, "function");
        const json_t *function = nested ? nested : saved;
        struct tool_call *call = message_add_call(m);
        buf_add_span(&call->id, json_span(json_object_get(saved, "id")));
        buf_add_span(&call->name, json_span(json_object_get(function, "name")));
        json_write_as_text(&call->arguments, json_object_get(function, "arguments"));
        json_decref(saved);
    }
}

static void read_message(struct row *row, size_t index, struct transcript *out)
{
    const char *const roles[] = {chat_role_name(CHAT_ASSISTANT), chat_role_name(CHAT_TOOL),
                                 chat_role_name(CHAT_USER), chat_role_name(CHAT_SYSTEM), NULL};
    int role = row_choice(row, row_path(row, "completion[%zu].role", index), roles);
    struct message *m = transcript_add(out, (enum chat_role)role);
    read_text(row, index, "content", &m->content);
    read_text(row, index, "reasoning", &m->reasoning);
    if (!m->reasoning.size)
        read_text(row, index, "reasoning_content", &m->reasoning);
    read_text(row, index, "tool_call_id", &m->tool_call_id);
    read_calls(row, index, m);
}

void saved_completion(struct row *row, struct transcript *out)
{
    const json_t *completion = row_any(row, "completion");
    if (json_is_string(completion)) {
        buf_add_span(&transcript_add(out, CHAT_ASSISTANT)->content, json_span(completion));
        return;
    }
    size_t count = json_array_size(row_list(row, "completion"));
    for (size_t i = 0; i < count && row_ok(row); i++)
        read_message(row, i, out);
}
