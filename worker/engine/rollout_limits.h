/* The limits that an [[env]] puts on each rollout, as prime counts them. 0 means none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rollout_stage { STAGE_SETUP, STAGE_ROLLOUT, STAGE_SCORING, STAGE_CLOSING, STAGE_COUNT };

struct rollout_limits {
    uint64_t input_tokens, output_tokens, total_tokens;
    uint64_t stage_ms[STAGE_COUNT];
};

/* Each token counts once, though every request repeats the conversation. Starts as {0}. */
struct token_tally {
    uint64_t input, output;
    uint64_t last_total;
};

static inline void token_tally_add(struct token_tally *t, uint64_t input, uint64_t output)
{
    t->input += input > t->last_total ? input - t->last_total : 0;
    t->output += output;
    t->last_total = input + output;
}

static inline bool token_tally_has_reached(const struct token_tally *t,
                                           const struct rollout_limits *limits)
{
    return (limits->input_tokens && t->input >= limits->input_tokens) ||
           (limits->output_tokens && t->output >= limits->output_tokens) ||
           (limits->total_tokens && t->input + t->output >= limits->total_tokens);
}
