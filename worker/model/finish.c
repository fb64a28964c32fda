#include "worker/model/finish.h"

#include "base/stop_string.h"

bool finish_is_hollow(const struct reply *reply, uint64_t limit)
{
    const struct message *m = &reply->message;
    /* Some APIs count hidden reasoning only in the total. */
    bool has_thought = reply->input_tokens >= 0 && reply->total_tokens > reply->input_tokens;
    if (reply->output_tokens || has_thought || reply->ids.size || m->content.size ||
        m->reasoning.size || m->call_count)
        return false;
    return reply->finish == FINISH_STOP || (reply->finish == FINISH_LENGTH && limit);
}

static bool has_broken_last_call(const struct message *m)
{
    if (!m->call_count)
        return false;
    json_t *parsed =
        json_parse(buf_span(&m->calls[m->call_count - 1].arguments), &(struct error){0});
    bool is_broken = !parsed;
    json_decref(parsed);
    return is_broken;
}

void finish_mend(struct reply *reply, uint64_t limit, const json_t *sampling, bool has_tokens)
{
    if (reply->finish == FINISH_STOP && limit && reply_output_tokens(reply) == limit &&
        has_broken_last_call(&reply->message))
        reply->finish = FINISH_LENGTH;
    struct span met = buf_span(&reply->stop_text);
    if (reply->finish == FINISH_STOP && (reply->names_stop_text || !has_tokens))
        stop_string_restore(&reply->message.content, sampling,
                            reply->names_stop_text ? &met : NULL);
}
