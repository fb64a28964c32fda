/* Building Redis commands and reading their replies. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdint.h>

#include "base/buf.h"

/* Starts as {0}. Arguments are length-prefixed, so any bytes are safe. */
struct resp_command {
    struct buf arguments;
    size_t count;
};

void resp_add(struct resp_command *command, struct span argument);
void resp_add_text(struct resp_command *command, const char *argument);
void resp_add_int(struct resp_command *command, int64_t argument);
void resp_add_all(struct resp_command *command, const char *const *arguments);
void resp_add_command(struct resp_command *command, const struct resp_command *arguments);

/* A command that begins with the given strings. */
#define RESP(...) resp_of((const char *const[]){__VA_ARGS__, NULL})
struct resp_command resp_of(const char *const *arguments);

/* Appends the command's wire form to `out`, and frees the command. */
void resp_write_take(struct buf *out, struct resp_command *command);

/* The readers accept NULL and replies of any type, and then give an empty result. */
size_t resp_count(const redisReply *array);
const redisReply *resp_at(const redisReply *array, size_t index);

/* The value that follows `name` in a flat list of names and values. */
const redisReply *resp_field(const redisReply *pairs, const char *name);

struct span resp_span(const redisReply *reply);
const char *resp_text(const redisReply *reply);

/* Reads an integer, or a string that holds one. */
int64_t resp_int(const redisReply *reply, int64_t fallback);

static inline bool resp_is_error(const redisReply *reply)
{
    return reply && reply->type == REDIS_REPLY_ERROR;
}
