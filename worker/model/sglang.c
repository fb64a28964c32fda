#include "worker/model/dialect.h"

static const struct fault_rule RULES[] = {
    {500, 500, {"malformed_tool_call"}, FAULT_MALFORMED_CALL},
    {500, 500, {"incomplete_tool_call"}, FAULT_MALFORMED_CALL},
    {400, 400, {"LoRA adapter that has never been loaded"}, FAULT_NOT_FOUND},
    {400, 400, {"LoRA adapters are not loaded"}, FAULT_NOT_FOUND},
    {400, 400, {"LoRA is not enabled"}, FAULT_NO_ADAPTERS},
    {400, 400, {"Requested token count exceeds"}, FAULT_CROWDED},
    {400, 400, {"maximum allowed length"}, FAULT_OVERFLOW},
    {0},
};

const struct dialect SGLANG = {.rules = RULES, .token_fields = "\"return_prompt_token_ids\":true,"};
