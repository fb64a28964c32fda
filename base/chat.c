#include "base/chat.h"

static const char *const ROLE_NAMES[] = {"assistant", "tool", "user", "system"};
const char *const STOP_NAMES[] = {"answered", "max_turns", "max_tokens", "context", "timeout"};

const char *chat_role_name(enum chat_role role)
{
    return ROLE_NAMES[role];
}

static size_t index_of(struct span name, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index < count && !span_is(name, names[index]))
        index++;
    return index;
}

bool chat_role_parse(struct span name, enum chat_role *role)
{
    size_t index = index_of(name, ROLE_NAMES, COUNT_OF(ROLE_NAMES));
    *role = index < COUNT_OF(ROLE_NAMES) ? (enum chat_role)index : CHAT_USER;
    return index < COUNT_OF(ROLE_NAMES);
}

bool stop_parse(struct span name, enum stop *stop)
{
    size_t index = index_of(name, STOP_NAMES, COUNT_OF(STOP_NAMES));
    *stop = index < COUNT_OF(STOP_NAMES) ? (enum stop)index : STOP_ANSWERED;
    return index < COUNT_OF(STOP_NAMES);
}

struct message *transcript_add(struct transcript *t, enum chat_role role)
{
    t->messages = mem_grow(t->messages, t->count, &t->capacity, sizeof *t->messages);
    t->messages[t->count] = (struct message){.role = role};
    return &t->messages[t->count++];
}

struct tool_call *message_add_call(struct message *m)
{
    m->calls = mem_resize(m->calls, m->call_count + 1, sizeof *m->calls);
    m->calls[m->call_count] = (struct tool_call){0};
    return &m->calls[m->call_count++];
}

void message_free(struct message *m)
{
    for (size_t i = 0; i < m->call_count; i++) {
        buf_free(&m->calls[i].id);
        buf_free(&m->calls[i].name);
        buf_free(&m->calls[i].arguments);
        json_decref(m->calls[i].echoed);
    }
    free(m->calls);
    json_decref(m->echoed);
    buf_free(&m->content);
    buf_free(&m->reasoning);
    buf_free(&m->tool_call_id);
    *m = (struct message){0};
}

void transcript_free(struct transcript *t)
{
    for (size_t i = 0; i < t->count; i++)
        message_free(&t->messages[i]);
    free(t->messages);
    *t = (struct transcript){0};
}

static json_t *json_of_buf(const struct buf *text)
{
    return json_of_span(buf_span(text));
}

json_t *message_to_json(const struct message *m)
{
    json_t *object =
        json_pack("{ss so}", "role", chat_role_name(m->role), "content", json_of_buf(&m->content));
    if (m->reasoning.size)
        json_object_set_new(object, "reasoning_content", json_of_buf(&m->reasoning));
    if (m->role == CHAT_TOOL)
        json_object_set_new(object, "tool_call_id", json_of_buf(&m->tool_call_id));
    if (!m->call_count)
        return object;

    json_t *calls = json_array();
    for (const struct tool_call *call = m->calls; call < m->calls + m->call_count; call++)
        json_array_append_new(calls,
                              json_pack("{so ss s{so so}}", "id", json_of_buf(&call->id), "type",
                                        "function", "function", "name", json_of_buf(&call->name),
                                        "arguments", json_of_buf(&call->arguments)));
    json_object_set_new(object, "tool_calls", calls);
    return object;
}
