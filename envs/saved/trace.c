#include "envs/saved/trace.h"

#include "base/chat.h"

static bool is_text(const json_t *object, const char *key, const char *text)
{
    return span_is(json_span(json_object_get(object, key)), text);
}

/* A new list of the nodes from the last one back to its root. */
static json_t *last_branch(struct row *episode, size_t index)
{
    const json_t *nodes = row_list(episode, row_path(episode, "traces[%zu].nodes", index));
    json_t *branch = mem_check(json_array());
    for (size_t end = json_array_size(nodes); end && row_ok(episode);) {
        row_object(episode, row_path(episode, "traces[%zu].nodes[%zu].message", index, end - 1));
        json_array_append(branch, json_array_get(nodes, end - 1));
        const char *field = row_path(episode, "traces[%zu].nodes[%zu].parent", index, end - 1);
        if (!row_find(episode, field))
            break;
        int64_t parent = row_int(episode, field);
        if (parent < 0 || (size_t)parent >= end - 1)
            row_refuse(episode, field, "must be the place of an earlier node");
        end = (size_t)parent + 1;
    }
    return branch;
}

/* The prompt is all that comes before the first sampled message. */
static void add_messages(json_t *row, const json_t *branch)
{
    json_t *prompt = json_array(), *completion = json_array(), *part = prompt;
    for (size_t i = json_array_size(branch); i-- > 0;) {
        const json_t *node = json_array_get(branch, i);
        if (json_is_true(json_object_get(node, "sampled")))
            part = completion;
        json_array_append(part, json_object_get(node, "message"));
    }
    json_object_set_new(row, "prompt", prompt);
    json_object_set_new(row, "completion", completion);
}

static enum stop read_stop(const json_t *trace)
{
    const char *key = "stop_condition";
    if (json_is_true(json_object_get(trace, "is_timeout")))
        return STOP_TIMEOUT;
    if (is_text(trace, key, "max_turns"))
        return STOP_MAX_TURNS;
    if (is_text(trace, key, "compaction_failed"))
        return STOP_CONTEXT;
    const json_t *calls = json_object_get(trace, "calls");
    bool is_cut =
        is_text(trace, key, "max_input_tokens") || is_text(trace, key, "max_output_tokens") ||
        is_text(trace, key, "max_total_tokens") ||
        is_text(json_array_get(calls, json_array_size(calls) - 1), "finish_reason", "length");
    return is_cut ? STOP_MAX_TOKENS : STOP_ANSWERED;
}

/* A new object, or NULL if no call has counts. verifiers keeps cached tokens out of the prompt's.
 */
static json_t *sum_usage(const json_t *calls)
{
    double input = 0, output = 0;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *usage = json_object_get(json_array_get(calls, i), "usage");
        input +=
            json_number_at(usage, "prompt_tokens") + json_number_at(usage, "cached_input_tokens");
        output += json_number_at(usage, "completion_tokens");
    }
    return input > 0 ? json_pack("{sf sf}", "input_tokens", input, "output_tokens", output) : NULL;
}

json_t *saved_trace_row(struct row *episode, size_t index)
{
    const json_t *trace = json_array_get(row_list(episode, "traces"), index);
    if (!trace || json_is_false(row_find(episode, "ok")) ||
        json_is_false(json_object_get(trace, "ok")))
        return json_pack("{sb}", "error", true);
    json_t *data = row_object(episode, row_path(episode, "traces[%zu].task.data", index));
    json_t *info = json_object_get(data, "info");
    json_t *row = mem_check(json_pack("{sO* sO* ss so*}", "answer", json_object_get(data, "answer"),
                                      "info", json_is_object(info) ? info : data, "stop",
                                      STOP_NAMES[read_stop(trace)], "usage",
                                      sum_usage(json_object_get(trace, "calls"))));
    json_t *branch = last_branch(episode, index);
    add_messages(row, branch);
    json_decref(branch);
    return row;
}
