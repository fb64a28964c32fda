#include "envs/holmes/style.h"

#include "base/text.h"
#include "envs/holmes/prose.h"

enum { MAX_TEXT_BYTES = 8192 }; /* More than the model's 1,024 tokens. */

static enum env_status ask(void *classifier, const struct attempt *attempt,
                           __attribute__((unused)) size_t count, struct env_exchange *exchange,
                           __attribute__((unused)) struct error *err)
{
    struct span ponder;
    if (!parser_field(attempt->parser, attempt->replies, "ponder", &ponder) || !ponder.size)
        return ENV_DONE;
    ponder = text_cut(ponder, MAX_TEXT_BYTES);
    if (!attempt->parser->strict)
        return classifier_ask(classifier, ponder, exchange);
    struct buf plain = {0};
    enum env_status status = prose_without_giveaways(ponder, &plain)
                                 ? classifier_ask(classifier, buf_span(&plain), exchange)
                                 : ENV_DONE;
    buf_free(&plain);
    return status;
}

static enum env_status read_reply(void *classifier,
                                  __attribute__((unused)) const struct attempt *attempt,
                                  __attribute__((unused)) size_t count,
                                  struct env_exchange *exchange, double *value, struct error *err)
{
    return classifier_read(classifier, exchange, value, err);
}

struct reward style_reward(const char *name, double weight, struct classifier *classifier)
{
    return (struct reward){
        .name = name, .weight = weight, .ask = ask, .read = read_reply, .arg = classifier};
}
