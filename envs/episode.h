/* An environment's side of one rollout: start, a step for each of the model's replies, a score
 * once the whole group has ended, and close. Any of the four may ask for a remote call through
 * `exchange`, and is then called again with the reply. */
#pragma once

#include "base/chat.h"
#include "envs/remote/exchange.h"
#include "envs/scoring/score.h"

/* The model sees `prompt` and then `completion`. The engine frees what is here, except
 * `state`. */
struct episode {
    struct env *env;
    const json_t *example;
    /* The engine adds the replies; `start` and `step` add the rest. */
    struct transcript completion;
    struct env_exchange exchange;

    /* From the engine. */
    bool is_last_turn; /* No reply may follow the one that `step` is given. */
    bool is_cut;       /* That reply reached the token limit. */
    uint64_t last_input_tokens, last_output_tokens; /* Of that reply. */
    uint64_t input_tokens, output_tokens;
    enum stop stop; /* For `score`. A `step` that ends the episode may set it. */
    /* A heap block of the environment's own, or NULL. A group's episodes share it, and it lasts
     * when the group starts again. */
    void **shared;

    /* From the environment. */
    json_t *prompt; /* Borrowed. Starts as the example's; `start` may change it. */
    /* Borrowed, or NULL. Starts as the environment's; may change with `history` too. */
    json_t *tools;
    json_t *history; /* A new list of messages, which replaces all that the model has seen. */
    bool only_adds;  /* That list is the old one, the reply and the step's messages, in full. */
    bool has_ended;
    struct score score;
    void *state;
};

/* A kind of episode. `start` and `close` are optional. */
struct episode_type {
    enum env_status (*start)(struct episode *e, struct error *err);

    /* Answers the reply that ends `completion`. */
    enum env_status (*step)(struct episode *e, struct error *err);

    /* Is called for each member once all have stopped. Between them, the calls fill in every score,
     * of which `has_answer` and `correctness` feed the findings. A saved transcript gets this call
     * alone, as a group of one with no `state`. */
    enum env_status (*score)(struct episode *const *group, size_t size, size_t index,
                             struct error *err);

    /* Follows every `start`, whatever came between. Its remote calls get one try. It is not called
     * again after one that fails or is dropped, so it frees `state` first. */
    enum env_status (*close)(struct episode *e);

    bool steps_after_cut; /* Otherwise a reply that was cut off ends the episode at once. */

    /* Optional. The conversation is over, so what a sibling may be waiting for can be let go. */
    void (*stop)(struct episode *e);
};
