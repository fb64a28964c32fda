#include "cli/eval/output.h"

json_t *output_tools(const json_t *tools)
{
    json_t *flat = json_array_size(tools) ? json_array() : json_null();
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append(flat, json_object_get(json_array_get(tools, i), "function"));
    return flat;
}

/* verifiers saves each call as a string of JSON, without the nested `function`. */
static json_t *saved_call(const json_t *call)
{
    json_t *flat = json_pack("{sO}", "id", json_object_get(call, "id"));
    json_object_update(flat, json_object_get(call, "function"));
    struct buf text = {0};
    json_write(&text, flat);
    json_t *saved = json_of_span(buf_span(&text));
    buf_free(&text);
    json_decref(flat);
    return saved;
}

static json_t *saved_messages(const struct transcript *completion)
{
    json_t *messages = json_array();
    for (size_t i = 0; i < completion->count; i++) {
        json_t *message = message_to_json(&completion->messages[i]);
        json_t *calls = json_object_get(message, "tool_calls");
        for (size_t j = 0; j < json_array_size(calls); j++)
            json_array_set_new(calls, j, saved_call(json_array_get(calls, j)));
        json_array_append_new(messages, message);
    }
    return messages;
}

/* verifiers' names, in which a single-turn environment always ends on its limit of one turn. */
static const char *stop_condition(const struct group_result *result,
                                  const struct rollout_record *record)
{
    if (result->outcome != GROUP_SCORED)
        return "has_error";
    if (json_text_at(record->notes, "stop_condition"))
        return json_text_at(record->notes, "stop_condition");
    switch (record->stop) {
    case STOP_CONTEXT:
        return "prompt_too_long";
    case STOP_TIMEOUT:
        return "timeout_reached";
    case STOP_MAX_TURNS:
        return "max_turns_reached";
    case STOP_ANSWERED:
    case STOP_MAX_TOKENS:
        break;
    }
    if (env_has_own_episode(result->job->env))
        return "done";
    return record->tools ? "no_tools_called" : "max_turns_reached";
}

static json_t *saved_error(const struct group_result *result)
{
    if (result->outcome == GROUP_SCORED)
        return json_null();
    const char *kind = result->outcome == GROUP_TOO_LONG ? "OverlongPromptError" : "RolloutError";
    return json_pack("{ss ss ss}", "error", kind, "error_chain_repr", result->reason,
                     "error_chain_str", kind);
}

static json_t *saved_metrics(const struct rollout_record *record)
{
    json_t *metrics = json_object();
    for (size_t i = 0; i < record->metric_count; i++)
        json_object_set_new(metrics, record->metrics[i].name, json_real(record->metrics[i].value));
    return metrics;
}

json_t *output_of_result(const struct group_result *result, size_t index, size_t example_id,
                         double start, double duration)
{
    const struct rollout_record *record = &result->rollouts[index]->record;
    const json_t *example = result->job->example;
    json_t *answer = json_object_get(example, "answer"), *info = json_object_get(example, "info");
    bool scored = result->outcome == GROUP_SCORED;
    json_t *metrics = scored ? saved_metrics(record) : json_object();
    json_t *output = mem_check(json_pack(
        "{sI sO so sO* sO* so so s{sf sf} sb sb ss so so s{sI sI}}", "example_id",
        (json_int_t)example_id, "prompt",
        record->prompt ? record->prompt : json_object_get(example, "prompt"), "completion",
        saved_messages(&record->completion), "answer", json_string_length(answer) ? answer : NULL,
        "info", json_object_size(info) ? info : NULL, "reward",
        scored ? json_real(record->reward) : json_null(), "error", saved_error(result), "timing",
        "start_time", start, "total", duration, "is_completed", true, "is_truncated",
        scored && stop_is_truncation(record->stop), "stop_condition",
        stop_condition(result, record), "metrics", metrics, "tool_defs",
        output_tools(record->prompt ? record->tools : env_tools(result->job->env)), "token_usage",
        "input_tokens", (json_int_t)record->input_tokens, "output_tokens",
        (json_int_t)record->output_tokens));
    if (scored && record->notes)
        json_object_set_new(output, "notes", json_deep_copy(record->notes));
    json_object_update_missing(output, metrics);
    return output;
}

bool output_failed(const json_t *output)
{
    const json_t *error = json_object_get(output, "error");
    return error && !json_is_null(error);
}
