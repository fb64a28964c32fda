/* A shim for simdjson. A chat completion is walked once, On-Demand, with no tree and with fields in
 * whatever order they come. */
#include <cmath>
#include <jansson.h>
#include <simdjson.h>

extern "C" {
#include "base/net/http.h"
#include "worker/model/reply.h"
}

namespace
{

namespace json = simdjson::ondemand;

static_assert(HTTP_BODY_PADDING >= simdjson::SIMDJSON_PADDING);

bool is(json::value &value, json::json_type type)
{
    return value.type().value() == type;
}

/* Calls `visit(key, value)` for each field that is not null. */
template <class Visitor> void each_field(json::object object, Visitor visit)
{
    for (json::field field : object) {
        json::value value = field.value();
        if (!is(value, json::json_type::null))
            visit(field.key(), value);
    }
}

void append(buf *out, std::string_view text)
{
    buf_add(out, text.data(), text.size());
}

/* A lone surrogate becomes U+FFFD. simdjson 3.0 cannot do that, and refuses the reply. */
template <class Value>
auto string_of(Value &value, int /* preferred */) -> decltype(value.get_string(true))
{
    return value.get_string(true);
}

template <class Value> auto string_of(Value &value, long /* otherwise */)
{
    return value.get_string();
}

void read_text(buf *out, json::value &value)
{
    append(out, string_of(value, 0).value());
}

template <class Number> void push(buf *out, Number number)
{
    if (out->size + sizeof number >= out->capacity)
        buf_reserve(out, 256 * sizeof number);
    memcpy(out->data + out->size, &number, sizeof number);
    out->size += sizeof number;
    out->data[out->size] = '\0';
}

void push_id(buf *out, uint64_t id)
{
    if (id > UINT32_MAX)
        throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
    push(out, static_cast<uint32_t>(id));
}

void read_ids(buf *out, json::value &value)
{
    buf_truncate(out, 0);
    for (uint64_t id : value.get_array())
        push_id(out, id);
}

/* A string, or a list of parts whose text is joined. */
void read_content(buf *out, json::value &value)
{
    if (!is(value, json::json_type::array)) {
        read_text(out, value);
        return;
    }
    for (json::object part : value.get_array())
        each_field(part, [&](json::raw_json_string key, json::value &field) {
            if (key == "text")
                read_text(out, field);
        });
}

void read_function(tool_call *call, json::value &value)
{
    each_field(value.get_object(), [&](json::raw_json_string key, json::value &field) {
        if (key == "name")
            read_text(&call->name, field);
        else if (key == "arguments" && is(field, json::json_type::string))
            read_text(&call->arguments, field);
        else if (key == "arguments")
            append(&call->arguments, simdjson::to_json_string(field).value());
    });
}

void keep_for_echo(json_t **echoed, const char *key, json::value &value)
{
    std::string_view text = simdjson::to_json_string(value).value();
    error ignored = {};
    json_t *parsed = json_parse(span{text.data(), text.size()}, &ignored);
    if (!parsed)
        return;
    if (!*echoed)
        *echoed = json_object();
    json_object_set_new(*echoed, key, parsed);
}

void read_calls(message *out, json::value &value)
{
    for (json::object object : value.get_array()) {
        if (out->call_count == REPLY_MAX_TOOL_CALLS)
            throw simdjson::simdjson_error(simdjson::CAPACITY);
        tool_call *call = message_add_call(out);
        each_field(object, [&](json::raw_json_string key, json::value &field) {
            if (key == "id")
                read_text(&call->id, field);
            else if (key == "function")
                read_function(call, field);
            else if (key == "extra_content")
                keep_for_echo(&call->echoed, "extra_content", field);
        });
    }
}

/* Some servers give it under both keys, and then take the older. */
void read_reasoning(message *out, const char *newer_key, json::value &value)
{
    std::string_view text = string_of(value, 0).value();
    if (text.empty())
        return;
    buf_truncate(&out->reasoning, 0);
    append(&out->reasoning, text);
    out->reasoning_key = newer_key;
}

void read_message(message *out, json::value &value)
{
    each_field(value.get_object(), [&](json::raw_json_string key, json::value &field) {
        if (key == "content")
            read_content(&out->content, field);
        else if (key == "tool_calls")
            read_calls(out, field);
        else if (key == "reasoning_content" || (key == "reasoning" && !out->reasoning.size))
            read_reasoning(out, key == "reasoning" ? "reasoning" : nullptr, field);
        else if (key == "reasoning_details" || key == "extra_content")
            keep_for_echo(&out->echoed,
                          key == "extra_content" ? "extra_content" : "reasoning_details", field);
    });
}

/* The hot loop. It leaves each entry at `logprob`, which servers put after any `id`. */
void read_logprob_entries(reply *out, buf *entry_ids, json::value &value)
{
    for (json::object entry : value.get_array()) {
        double logprob = NAN;
        for (json::field field : entry) {
            json::raw_json_string key = field.key();
            if (key == "logprob") {
                if (field.value().get_double().get(logprob))
                    logprob = NAN;
                break;
            }
            if (key == "id")
                push_id(entry_ids, field.value().get_uint64());
        }
        push(&out->logprobs, static_cast<float>(logprob));
    }
}

/* Only a reason that is known to be the model's own makes a reply fit to be scored. */
finish read_finish(json::value &value)
{
    std::string_view reason = is(value, json::json_type::null) ? "" : value.get_string().value();
    if (reason == "length")
        return FINISH_LENGTH;
    if (reason == "repetition")
        return FINISH_REPETITION;
    if (reason == "content_filter")
        return FINISH_FILTERED;
    for (const char *ended :
         {"stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn"})
        if (reason == ended)
            return FINISH_STOP;
    return reason == "abort" ? FINISH_ABORTED : FINISH_BROKEN;
}

void read_label(reply *out, json::value &value)
{
    if (!is(value, json::json_type::string))
        return;
    read_text(&out->weight_labels, value);
    buf_add(&out->weight_labels, "", 1);
}

void read_weight_spans(reply *out, json::value &value)
{
    for (json::object span : value.get_array())
        each_field(span, [&](json::raw_json_string key, json::value &field) {
            if (key == "version")
                read_label(out, field);
        });
}

/* Where SGLang names the weights. */
void read_metadata(reply *out, json::value &value)
{
    each_field(value.get_object(), [&](json::raw_json_string key, json::value &field) {
        if (key == "weight_version")
            read_label(out, field);
        else if (key == "weight_versions")
            read_weight_spans(out, field);
    });
}

/* Returns whether the choice has a message. */
bool read_choice(reply *out, buf *entry_ids, json::object choice)
{
    bool has_message = false;
    for (json::field field : choice) {
        json::raw_json_string key = field.key();
        json::value value = field.value();
        if (key == "finish_reason") {
            out->finish = read_finish(value);
        } else if (key == "stop_reason" || key == "matched_stop") {
            out->names_stop_text = true;
            out->is_sglangs |= key == "matched_stop";
            if (is(value, json::json_type::string))
                read_text(&out->stop_text, value);
        } else if (is(value, json::json_type::null)) {
            continue;
        } else if (key == "message") {
            has_message = true;
            read_message(&out->message, value);
        } else if (key == "logprobs") {
            each_field(value.get_object(), [&](json::raw_json_string part, json::value &entries) {
                if (part == "content")
                    read_logprob_entries(out, entry_ids, entries);
            });
        } else if (key == "token_ids" || key == "response_token_ids") {
            read_ids(&out->ids, value);
        } else if (key == "prompt_token_ids") {
            read_ids(&out->prompt_ids, value);
        } else if (key == "weight_versions") {
            read_weight_spans(out, value);
        }
    }
    /* SGLang ends a reply as if the model had, when it samples no valid token. */
    if (span_is(buf_span(&out->stop_text), "NaN happened"))
        out->finish = FINISH_BROKEN;
    return has_message;
}

void read_usage(reply *out, json::value &value)
{
    each_field(value.get_object(), [&](json::raw_json_string key, json::value &count) {
        if (key == "prompt_tokens")
            out->input_tokens = count.get_int64();
        else if (key == "completion_tokens")
            out->output_tokens = count.get_int64();
        else if (key == "total_tokens" && count.get_int64().get(out->total_tokens))
            out->total_tokens = -1;
    });
}

json::document open_body(span body)
{
    /* Reused, because its buffers are several times the size of a reply. */
    static json::parser parser;
    return parser.iterate(body.data, body.size, body.size + HTTP_BODY_PADDING);
}

bool read_reply(reply *out, buf *entry_ids, span body)
{
    json::document document = open_body(body);
    bool has_message = false;
    each_field(document.get_object(), [&](json::raw_json_string key, json::value &value) {
        if (key == "choices") {
            for (json::object choice : value.get_array())
                if (!has_message)
                    has_message = read_choice(out, entry_ids, choice);
        } else if (key == "usage") {
            read_usage(out, value);
        } else if (key == "metadata" && is(value, json::json_type::object)) {
            read_metadata(out, value);
        } else if (key == "prompt_token_ids") {
            read_ids(&out->prompt_ids, value);
        }
    });
    return has_message;
}

} // namespace

const char *reply_parse(reply *out, span body)
{
    out->input_tokens = out->output_tokens = out->total_tokens = -1;
    buf entry_ids = {};
    const char *problem = nullptr;
    try {
        if (!read_reply(out, &entry_ids, body))
            problem = "it has no message";
    } catch (const simdjson::simdjson_error &error) {
        problem = error.error() == simdjson::CAPACITY ? "it has too many tool calls"
                                                      : "it is not whole, valid JSON of that form";
    }
    out->ids_came_with_logprobs = !out->ids.size && entry_ids.size;
    if (out->ids_came_with_logprobs)
        std::swap(out->ids, entry_ids);
    buf_free(&entry_ids);
    return problem;
}

bool reply_parse_tokenized(buf *ids, span body)
{
    try {
        json::document document = open_body(body);
        json::value tokens = document["tokens"];
        read_ids(ids, tokens);
    } catch (const simdjson::simdjson_error &) {
        buf_truncate(ids, 0);
    }
    return ids->size;
}

uint64_t reply_input_tokens(const reply *r)
{
    return r->input_tokens > 0 ? r->input_tokens : r->prompt_ids.size / sizeof(uint32_t);
}

uint64_t reply_output_tokens(const reply *r)
{
    return r->output_tokens > 0 ? r->output_tokens : r->ids.size / sizeof(uint32_t);
}

void reply_free(reply *out)
{
    message_free(&out->message);
    buf_free(&out->prompt_ids);
    buf_free(&out->ids);
    buf_free(&out->logprobs);
    buf_free(&out->weight_labels);
    buf_free(&out->stop_text);
}
