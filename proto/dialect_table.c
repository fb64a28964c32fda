#include "proto/dialect_table.h"

static const struct fault_rule VLLM_RULES[] = {
    {400, 400, {"cannot be greater than max_model_len"}, FAULT_LIMIT_TOO_HIGH},
    /* It cuts the limit to what the prompt leaves, and then refuses the result. */
    {400, 400, {"max_tokens must be at least 1, got 0"}, FAULT_OVERFLOW},
    {400, 400, {"maximum model length"}, FAULT_OVERFLOW},
    /* Older ones do not cut it. */
    {400, 400, {"context length", "output tokens and your prompt"}, FAULT_CROWDED},
    {400, 400, {"context length", "is too large"}, FAULT_CROWDED},
    {0},
};

static const struct load_metric VLLM_METRICS[] = {
    {LOAD_RUNNING, "num_requests_running"},
    {LOAD_WAITING, "num_requests_waiting"},
    {LOAD_KV_USAGE, "kv_cache_usage_perc"},
    {LOAD_KV_USAGE, "gpu_cache_usage_perc"}, /* Its earlier name. */
    {LOAD_PREEMPTIONS, "num_preemptions_total"},
    {LOAD_TOKENS, "generation_tokens_total"},
    {0},
};

static const struct dialect VLLM = {
    .rules = VLLM_RULES,
    .stated[STATED_INPUT] = {"request has ", " input tokens"},
    .token_fields = "\"return_token_ids\":true,",
    .label_fields = ",\"return_weight_versions\":true",
    /* It is meant for disaggregated serving, but needs no flag and leaves the reply parsed. */
    .before_prompt_ids = ",\"kv_transfer_params\":{\"prompt_token_ids\":",
    .after_prompt_ids = "}",
    .metric_prefix = "vllm",
    .metrics = VLLM_METRICS,
};

static const struct fault_rule SGLANG_RULES[] = {
    {500, 500, {"malformed_tool_call"}, FAULT_MALFORMED_CALL},
    {500, 500, {"incomplete_tool_call"}, FAULT_MALFORMED_CALL},
    {400, 400, {"LoRA adapter that has never been loaded"}, FAULT_NOT_FOUND},
    {400, 400, {"LoRA adapters are not loaded"}, FAULT_NOT_FOUND},
    {400, 400, {"LoRA is not enabled"}, FAULT_NO_ADAPTERS},
    {400, 400, {"Requested token count exceeds"}, FAULT_CROWDED},
    {400, 400, {"maximum allowed length"}, FAULT_OVERFLOW},
    {0},
};

static const struct load_metric SGLANG_METRICS[] = {
    {LOAD_RUNNING, "num_running_reqs"},       {LOAD_WAITING, "num_queue_reqs"},
    {LOAD_KV_USAGE, "token_usage"},           {LOAD_PREEMPTIONS, "num_retracted_requests_total"},
    {LOAD_TOKENS, "generation_tokens_total"}, {0},
};

static const struct dialect SGLANG = {
    .rules = SGLANG_RULES,
    .stated[STATED_CONTEXT] = {"context length of ", " tokens"},
    .stated[STATED_TOTAL] = {"a total of ", " tokens"},
    .token_fields = "\"return_prompt_token_ids\":true,",
    .metric_prefix = "sglang",
    .metrics = SGLANG_METRICS,
};

static const struct fault_rule LLAMA_CPP_RULES[] = {
    {400, 400, {"context size"}, FAULT_OVERFLOW},
    {400, 400, {"context_size"}, FAULT_OVERFLOW},
    {0},
};

static const struct load_metric LLAMA_CPP_METRICS[] = {
    {LOAD_RUNNING, "requests_processing"},
    {LOAD_WAITING, "requests_deferred"},
    {LOAD_TOKENS, "tokens_predicted_total"},
    {0},
};

static const struct dialect LLAMA_CPP = {
    .rules = LLAMA_CPP_RULES,
    .metric_prefix = "llamacpp",
    .metrics = LLAMA_CPP_METRICS,
};

static const struct fault_rule HOSTED_API_RULES[] = {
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

/* OpenAI's API, those modelled on it, and the gateways in front of them. */
static const struct dialect HOSTED_API = {
    .rules = HOSTED_API_RULES,
    .stated[STATED_CONTEXT] = {"context length is ", " tokens"},
    .stated[STATED_TOTAL] = {"you requested ", " tokens"},
    /* OpenAI refuses "max_tokens" for its newer models. */
    .host = "api.openai.com",
    .limit_key = "max_completion_tokens",
};

/* The hosted APIs' rules are the loosest, so they come last. */
const struct dialect *const DIALECTS[] = {&VLLM, &SGLANG, &LLAMA_CPP, &HOSTED_API, NULL};
