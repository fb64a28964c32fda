/* The messages that a rollout adds to its prompt. All text is valid UTF-8. */
#pragma once

#include "base/json.h"

enum chat_role { CHAT_ASSISTANT, CHAT_TOOL, CHAT_USER, CHAT_SYSTEM };

struct tool_call {
    struct buf id;
    struct buf name;
    struct buf arguments; /* As the model wrote them, so not always JSON. */
    json_t *echoed;       /* As in a message. */
};

struct message {
    enum chat_role role;
    struct buf content;
    struct buf reasoning;    /* Set when the server split it from `content`. */
    struct buf tool_call_id; /* CHAT_TOOL only. */
    struct tool_call *calls;
    size_t call_count;
    const char *reasoning_key; /* A constant, if the server's was not `reasoning_content`. */
    json_t *echoed;            /* Fields that only the server reads, and must get back; or NULL. */
};

/* Starts as {0}. */
struct transcript {
    struct message *messages;
    size_t count;
    size_t capacity;
};

/* Why a conversation ended. */
enum stop { STOP_ANSWERED, STOP_MAX_TURNS, STOP_MAX_TOKENS, STOP_CONTEXT, STOP_TIMEOUT };

extern const char *const STOP_NAMES[];

bool stop_parse(struct span name, enum stop *stop);

static inline bool stop_is_truncation(enum stop stop)
{
    return stop == STOP_MAX_TOKENS || stop == STOP_CONTEXT || stop == STOP_TIMEOUT;
}

/* One named score of a transcript. */
struct metric {
    const char *name; /* Lasts as long as its environment. */
    double value;     /* Finite, and not weighted. */
};

const char *chat_role_name(enum chat_role role);
bool chat_role_parse(struct span name, enum chat_role *role);

/* Each returns an empty element, which is valid until the next one is added. */
struct message *transcript_add(struct transcript *t, enum chat_role role);
struct tool_call *message_add_call(struct message *m);

void message_free(struct message *m);
void transcript_free(struct transcript *t);

/* In OpenAI's form, with reasoning under `reasoning_content`. */
json_t *message_to_json(const struct message *m);
