#include "worker/model/turn.h"

#include "worker/model/bridge.h"
#include "worker/model/continuation.h"
#include "worker/model/finish.h"
#include "worker/model/prompt_ids.h"
#include "worker/model/segments.h"

void turn_fall_back_to_text(struct turn *t)
{
    continuation_drop(t);
    bridge_free(t->bridge);
    buf_free(&t->prompt_ids);
    t->bridge = NULL;
    t->errand = NULL;
}

void turn_reset(struct turn *t)
{
    turn_fall_back_to_text(t);
    reply_free(&t->reply);
    buf_free(&t->prompt_text);
    *t = (struct turn){0};
}

struct span turn_errand_body(const struct turn *t, const char *model, struct span chat,
                             struct buf *storage)
{
    if (!t->errand->write)
        return chat;
    buf_truncate(storage, 0);
    t->errand->write(t, model, chat, storage);
    return buf_span(storage);
}

static enum fault refuse(enum fault fault, const char *problem, const char *detail,
                         struct error *why)
{
    error_set(why, ERROR_FAILED, "%s%s", problem, detail);
    return fault;
}

enum fault turn_find_prompt_ids(struct turn *t, struct error *why)
{
    t->errand = prompt_ids_errand(&t->reply);
    enum fault fault = t->errand ? FAULT_NONE : segments_check_prompt(&t->reply, why);
    t->is_whole = !fault && !t->errand;
    return fault;
}

/* vLLM can ignore the ids without a word. A reply to the messages is sound too, unless it was meant
 * to go on from an aborted one. */
static enum fault check_echo(struct turn *t, struct error *why)
{
    t->were_ids_ignored = t->prompt_ids.size && t->reply.prompt_ids.size &&
                          !span_equal(buf_span(&t->prompt_ids), buf_span(&t->reply.prompt_ids));
    bool is_wasted = t->were_ids_ignored && t->so_far;
    if (t->were_ids_ignored)
        turn_fall_back_to_text(t);
    return is_wasted ? refuse(FAULT_OUTDATED, "the server ignored the prompt's ids", "", why)
                     : FAULT_NONE;
}

static enum fault take_reply(struct turn *t, struct span body, struct error *why)
{
    reply_free(&t->reply);
    t->reply = (struct reply){0};
    t->is_whole = false;
    const char *problem = reply_parse(&t->reply, body);
    if (problem)
        return refuse(FAULT_ERROR, "the reply is no chat completion: ", problem, why);
    enum fault fault = check_echo(t, why);
    if (fault)
        return fault;
    bool is_aborted = t->reply.finish == FINISH_ABORTED;
    bool is_hollow = finish_is_hollow(&t->reply, t->limit);
    t->discarded += is_hollow || t->reply.finish == FINISH_BROKEN;
    if (t->reply.finish == FINISH_BROKEN || (is_aborted && !continuation_is_possible(t)))
        return refuse(is_aborted ? FAULT_UNAVAILABLE : FAULT_ERROR, CONTINUATION_ABORTED, "", why);
    if (is_hollow)
        return refuse(FAULT_ERROR, "the server sampled no token, but calls the reply finished", "",
                      why);
    finish_mend(&t->reply, t->limit, t->options.sampling, t->options.tokens);
    if (!weights_sampled(&t->weights, &t->reply, why))
        return FAULT_OLD_WEIGHTS;
    if (t->reply.finish == FINISH_FILTERED)
        return refuse(FAULT_FLAGGED, "the server's content filter stopped the reply", "", why);
    if (!t->options.tokens) {
        t->is_whole = true;
        return FAULT_NONE;
    }
    fault = segments_check_sample(&t->reply, why);
    if (!fault)
        fault = turn_find_prompt_ids(t, why);
    if (t->is_whole && (is_aborted || t->so_far))
        continuation_join(t);
    return fault;
}

enum fault turn_take(struct turn *t, struct span body, struct error *why)
{
    t->were_ids_ignored = false;
    return t->errand ? t->errand->take(t, body, why) : take_reply(t, body, why);
}
