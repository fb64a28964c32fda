#include "proto/record.h"

#include "base/pack.h"
#include "proto/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "segments are copied as they are");

static void put_text(msgpack_packer *p, const char *key, struct span value)
{
    pack_text(p, key);
    pack_span(p, value);
}

static void put_count(msgpack_packer *p, const char *key, uint64_t value)
{
    pack_text(p, key);
    msgpack_pack_uint64(p, value);
}

static void put_real(msgpack_packer *p, const char *key, double value)
{
    pack_text(p, key);
    msgpack_pack_double(p, value);
}

static void put_json(msgpack_packer *p, const char *key, const json_t *value)
{
    pack_text(p, key);
    pack_json(p, value);
}

static void put_bytes(msgpack_packer *p, const char *key, const struct buf *value)
{
    pack_text(p, key);
    pack_bytes(p, buf_span(value));
}

static void put_map(msgpack_packer *p, const char *key, size_t size)
{
    pack_text(p, key);
    msgpack_pack_map(p, size);
}

static void put_array(msgpack_packer *p, const char *key, size_t size)
{
    pack_text(p, key);
    msgpack_pack_array(p, size);
}

static void encode_message(msgpack_packer *p, const struct message *m)
{
    msgpack_pack_map(p,
                     2U + (m->reasoning.size > 0) + (m->role == CHAT_TOOL) + (m->call_count > 0));
    put_text(p, "role", span_of(chat_role_name(m->role)));
    put_text(p, "content", buf_span(&m->content));
    if (m->reasoning.size)
        put_text(p, "reasoning_content", buf_span(&m->reasoning));
    if (m->role == CHAT_TOOL)
        put_text(p, "tool_call_id", buf_span(&m->tool_call_id));
    if (m->call_count)
        put_array(p, "tool_calls", m->call_count);
    for (size_t i = 0; i < m->call_count; i++) {
        msgpack_pack_map(p, 3);
        put_text(p, "id", buf_span(&m->calls[i].id));
        put_text(p, "type", span_of("function"));
        put_map(p, "function", 2);
        put_text(p, "name", buf_span(&m->calls[i].name));
        put_text(p, "arguments", buf_span(&m->calls[i].arguments));
    }
}

static void put_tools(msgpack_packer *p, const json_t *tools)
{
    if (tools)
        put_json(p, "tools", tools);
    else
        put_array(p, "tools", 0);
}

static void put_completion(msgpack_packer *p, const struct transcript *completion)
{
    put_array(p, "completion", completion->count);
    for (size_t i = 0; i < completion->count; i++)
        encode_message(p, &completion->messages[i]);
}

static void encode_rollout(msgpack_packer *p, const struct rollout_record *r,
                           const struct group_record *group)
{
    const struct rollout_record *first = group->rollouts[0];
    bool with_segments = group->with_segments;
    if (group->is_unscored) {
        msgpack_pack_map(p, 1);
        put_completion(p, &r->completion);
        return;
    }
    bool has_prompt = r->prompt != first->prompt && !json_equal(r->prompt, first->prompt);
    bool has_tools = r->tools != first->tools && !json_equal(r->tools, first->tools);
    msgpack_pack_map(p, 8U + with_segments + has_prompt + has_tools + (r->notes != NULL));
    if (has_prompt)
        put_json(p, "prompt", r->prompt);
    if (has_tools)
        put_tools(p, r->tools);
    if (r->notes)
        put_json(p, "notes", r->notes);
    put_real(p, "reward", r->reward);
    put_real(p, "advantage", r->advantage);
    put_map(p, "metrics", r->metric_count);
    for (size_t i = 0; i < r->metric_count; i++)
        put_real(p, r->metrics[i].name, r->metrics[i].value);
    put_completion(p, &r->completion);
    put_text(p, "stop", span_of(STOP_NAMES[r->stop]));
    put_json(p, "truncated", json_boolean(stop_is_truncation(r->stop)));
    put_array(p, "versions", 2);
    msgpack_pack_int64(p, r->first_version);
    msgpack_pack_int64(p, r->last_version);
    put_map(p, "usage", 2);
    put_count(p, "input_tokens", r->input_tokens);
    put_count(p, "output_tokens", r->output_tokens);
    if (!with_segments)
        return;
    put_array(p, "segments", r->segment_count);
    for (size_t i = 0; i < r->segment_count; i++) {
        msgpack_pack_map(p, 3);
        put_bytes(p, "token_ids", &r->segments[i].token_ids);
        put_bytes(p, "mask", &r->segments[i].mask);
        put_bytes(p, "logprobs", &r->segments[i].logprobs);
    }
}

static void encode_group(msgpack_packer *p, const struct group_record *group)
{
    msgpack_pack_map(p, 12);
    put_count(p, "format", RECORD_FORMAT);
    put_count(p, "seq", group->seq);
    put_text(p, "env", span_of(group->env));
    put_count(p, "example", group->example);
    put_json(p, "prompt", group->rollouts[0]->prompt);
    put_tools(p, group->rollouts[0]->tools);
    put_json(p, "answer", json_object_get(group->content, "answer"));
    put_json(p, "info", json_object_get(group->content, "info"));
    put_text(p, "model", span_of(group->model));
    put_json(p, "sampling", group->sampling);
    put_text(p, "logprob_mode", span_of(group->logprob_mode));
    put_array(p, "rollouts", group->rollout_count);
    for (size_t i = 0; i < group->rollout_count; i++)
        encode_rollout(p, group->rollouts[i], group);
}

/* Measured first, because a buffer that doubles as it fills leaves a busy worker's heap in holes.
 */
void record_encode(struct buf *out, const struct group_record *group)
{
    size_t size = 0;
    msgpack_packer counter = pack_counting(&size), packer = pack_into(out);
    encode_group(&counter, group);
    buf_reserve(out, size);
    encode_group(&packer, group);
}
