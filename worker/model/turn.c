#include "worker/model/turn.h"

#include "worker/model/dialects.h"
#include "worker/model/segments.h"

void turn_reset(struct turn *t)
{
    reply_free(&t->reply);
    buf_free(&t->follow_up_body);
    *t = (struct turn){0};
}

static enum fault refuse(enum fault fault, const char *problem, const char *detail,
                         struct error *why)
{
    error_set(why, ERROR_FAILED, "%s%s", problem, detail);
    return fault;
}

enum fault turn_find_prompt_ids(struct turn *t, struct error *why)
{
    t->follow_up = dialects_follow_ups(&t->reply);
    return t->follow_up ? FAULT_NONE : segments_check_prompt(&t->reply, why);
}

enum fault turn_take_reply(struct turn *t, struct span body, bool tokens, struct error *why)
{
    turn_reset(t);
    const char *problem = reply_parse(&t->reply, body);
    if (problem)
        return refuse(FAULT_ERROR, "the reply is no chat completion: ", problem, why);
    if (t->reply.finish == FINISH_ABORTED)
        return refuse(FAULT_ERROR, "the server aborted the reply", "", why);
    if (t->reply.finish == FINISH_FILTERED)
        return refuse(FAULT_FLAGGED, "the server's content filter stopped the reply", "", why);
    if (!tokens)
        return FAULT_NONE;
    enum fault fault = segments_check_sample(&t->reply, why);
    return fault ? fault : turn_find_prompt_ids(t, why);
}

enum fault turn_take_follow_up(struct turn *t, struct span body, struct error *why)
{
    if (!t->follow_up->take(&t->reply, body, &t->follow_up_body, why))
        return FAULT_ERROR;
    if ((++t->follow_up)->path)
        return FAULT_NONE;
    t->follow_up = NULL;
    return segments_check_prompt(&t->reply, why);
}
