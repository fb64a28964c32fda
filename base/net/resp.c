#include "base/net/resp.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

void resp_add(struct resp_command *command, struct span argument)
{
    buf_printf(&command->arguments, "$%zu\r\n", argument.size);
    buf_reserve(&command->arguments, argument.size + 2);
    buf_add_span(&command->arguments, argument);
    buf_add_text(&command->arguments, "\r\n");
    command->count++;
}

void resp_add_text(struct resp_command *command, const char *argument)
{
    resp_add(command, span_of(argument));
}

void resp_add_int(struct resp_command *command, int64_t argument)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, argument);
    resp_add_text(command, digits);
}

void resp_add_all(struct resp_command *command, const char *const *arguments)
{
    for (; *arguments; arguments++)
        resp_add_text(command, *arguments);
}

void resp_add_command(struct resp_command *command, const struct resp_command *arguments)
{
    buf_add_span(&command->arguments, buf_span(&arguments->arguments));
    command->count += arguments->count;
}

struct resp_command resp_of(const char *const *arguments)
{
    struct resp_command command = {0};
    resp_add_all(&command, arguments);
    return command;
}

void resp_write_take(struct buf *out, struct resp_command *command)
{
    buf_printf(out, "*%zu\r\n", command->count);
    buf_add_span(out, buf_span(&command->arguments));
    buf_free(&command->arguments);
    command->count = 0;
}

size_t resp_count(const redisReply *array)
{
    return array && array->type == REDIS_REPLY_ARRAY ? array->elements : 0;
}

const redisReply *resp_at(const redisReply *array, size_t index)
{
    return index < resp_count(array) ? array->element[index] : NULL;
}

const redisReply *resp_field(const redisReply *pairs, const char *name)
{
    struct span wanted = span_of(name);
    for (size_t i = 0; i + 1 < resp_count(pairs); i += 2)
        if (span_equal(resp_span(pairs->element[i]), wanted))
            return pairs->element[i + 1];
    return NULL;
}

struct span resp_span(const redisReply *reply)
{
    return reply && reply->str ? (struct span){reply->str, reply->len} : span_of("");
}

const char *resp_text(const redisReply *reply)
{
    return resp_span(reply).data;
}

int64_t resp_int(const redisReply *reply, int64_t fallback)
{
    if (reply && reply->type == REDIS_REPLY_INTEGER)
        return reply->integer;
    int64_t value;
    return text_to_int(resp_span(reply), &value) ? value : fallback;
}
