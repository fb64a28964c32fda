#include "worker/model/dialect.h"

static const struct fault_rule RULES[] = {
    {400, 400, {"cannot be greater than max_model_len"}, FAULT_LIMIT_TOO_HIGH},
    /* It cuts the limit to what the prompt leaves, and then refuses the result. */
    {400, 400, {"max_tokens must be at least 1, got 0"}, FAULT_OVERFLOW},
    {400, 400, {"maximum model length"}, FAULT_OVERFLOW},
    /* Older ones do not cut it. */
    {400, 400, {"context length", "output tokens and your prompt"}, FAULT_CROWDED},
    {400, 400, {"context length", "is too large"}, FAULT_CROWDED},
    {0},
};

const struct dialect VLLM = {
    .rules = RULES,
    .token_fields = "\"return_token_ids\":true,",
    .label_fields = ",\"return_weight_versions\":true",
    /* It is meant for disaggregated serving, but needs no flag and leaves the reply parsed. */
    .before_prompt_ids = ",\"kv_transfer_params\":{\"prompt_token_ids\":",
    .after_prompt_ids = "}",
};
