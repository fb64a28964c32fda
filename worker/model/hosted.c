/* OpenAI's API, those modelled on it, and the gateways in front of them. */
#include "base/net/url.h"
#include "worker/model/dialect.h"

static const struct fault_rule RULES[] = {
    {400, 400, {"max_tokens", "unsupported_parameter"}, FAULT_OUTDATED},
    {403, 403, {"flagged_input"}, FAULT_FLAGGED},
    {429, 429, {"insufficient_quota"}, FAULT_DENIED},
    {400, 422, {"reasoning_content' is unsupported"}, FAULT_REASONING_REFUSED},
    {400, 422, {"reasoning' is unsupported"}, FAULT_REASONING_REFUSED},
    {400, 400, {"context length", "in the completion"}, FAULT_CROWDED},
    {400, 422, {"context length"}, FAULT_OVERFLOW},
    {400, 422, {"context_length"}, FAULT_OVERFLOW},
    {400, 422, {"context window"}, FAULT_OVERFLOW},
    {400, 422, {"the configured limit"}, FAULT_OVERFLOW},
    {400, 422, {"exceeded model"}, FAULT_OVERFLOW},
    {400, 422, {"prompt_too_long"}, FAULT_OVERFLOW},
    {400, 422, {"prompt is too long"}, FAULT_OVERFLOW},
    {400, 400, {"model", "not found"}, FAULT_NOT_FOUND},
    {400, 400, {"model", "does not exist"}, FAULT_NOT_FOUND},
    {0},
};

/* OpenAI refuses "max_tokens" for its newer models. */
static const char *limit_key(const char *base_url)
{
    return url_has_host(base_url, "api.openai.com") ? "max_completion_tokens" : NULL;
}

const struct dialect HOSTED = {.rules = RULES, .limit_key = limit_key};
