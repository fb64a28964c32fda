/* How the simulated server behaves. */
#pragma once

#include <stdint.h>

enum sim_dialect { SIM_VLLM, SIM_SGLANG, SIM_OPENAI };

struct sim_settings {
    const char *address; /* HOST:PORT. */
    const char *model;   /* The name that /v1/models lists. Valid UTF-8. */
    enum sim_dialect dialect;
    int64_t seed;
    int64_t reply_tokens;
    double length_sigma; /* Of the logarithm of a reply's length. */
    int64_t tool_turns;
    int64_t context_tokens; /* 0 for no limit. */
    double delay_ms, jitter_ms;
    double slow_share, slow_factor;
    double error_rate;
    double token_ms; /* 0 for a server with no capacity, which has no use for the next two. */
    int64_t slots, kv_tokens;
};
