/* One conversation between a model and an episode.
 *
 * A rollout does no I/O and reads no clock. `need` says what it is waiting for; the caller makes
 * that request and hands in the answer. */
#pragma once

#include "envs/env.h"
#include "proto/record.h"
#include "worker/engine/rollout_limits.h"
#include "worker/model/request.h"
#include "worker/model/turn.h"

enum token_input { TOKEN_INPUT_NEVER, TOKEN_INPUT_IF_ABLE, TOKEN_INPUT_ALWAYS };

/* What the rollouts of one group share. Borrowed by them. */
struct job {
    struct env *env;
    json_t *example;
    const json_t *sampling;          /* May be NULL. */
    const json_t *truncation_reward; /* A number, or NULL. */
    unsigned max_turns;
    struct rollout_limits limits;
    uint64_t task, first_member; /* They vary a seed in `sampling`. */
    size_t max_segment_bytes;    /* Of the group; 0 for no limit. */
    bool is_training, tokens;
    enum token_input token_input;
    size_t replica;                      /* Where it should run, by its number in wire.h; or 0. */
    const struct transcript *completion; /* If set, this is scored and no model is asked. */
};

enum need {
    NEED_NOTHING, /* Not started, scored, or closed. */
    NEED_MODEL,   /* A reply to rollout_body. */
    NEED_REMOTE,  /* A reply to `episode.exchange.request`. */
    NEED_GROUP,   /* It has stopped, and is scored once its siblings have. */
    NEED_TO_FAIL, /* The environment failed, and there is no reward. */
};

/* Starts as {0}. */
struct rollout {
    enum need need;
    enum env_status failure; /* Of NEED_TO_FAIL. */
    struct episode episode;
    struct rollout_record record; /* Borrows from the episode. */

    enum { PHASE_NEW, PHASE_START, PHASE_STEP, PHASE_SCORE, PHASE_CLOSE } phase;

    /* Private. */
    const struct job *job;
    struct span opening;
    struct request request;
    size_t messages_written; /* Of the completion. */
    unsigned turns;
    struct token_tally tally;
    bool was_cut;
    bool has_media;     /* A server then takes the messages, whatever ids come with them. */
    bool has_end_token; /* The last reply ends with one. */
    size_t reply_index, prompt_count; /* Its place in the completion, and in its segment. */
    struct episode *const *group;
    size_t group_size, index;
};

void rollout_free(struct rollout *r);

/* Whether its next request is the opening alone, which its siblings' may be too. */
bool rollout_is_at_opening(const struct rollout *r);

/* Readies `t`, which is reset, for the reply that it needs. Without `may_send_ids`, that is asked
 * for in text whatever the job says. */
void rollout_open_turn(struct rollout *r, struct turn *t, bool may_send_ids);

/* Valid until the next call. */
struct span rollout_body(struct rollout *r, const struct request_closing *closing);

/* Each of the rest sets `why` if it leaves the need at NEED_TO_FAIL. */

/* `opening` comes from request_write_opening, and is borrowed. `shared` is as in an episode. */
void rollout_start(struct rollout *r, const struct job *job, struct span opening, void **shared,
                   struct error *why);

/* Takes the message of a whole, checked reply. */
void rollout_take_reply(struct rollout *r, struct reply *reply, struct error *why);

/* The conversation outgrew the context. Returns false, and does nothing, on the first turn. */
bool rollout_take_overflow(struct rollout *r);

/* Of one that needs a reply. */
enum rollout_stage rollout_stage(const struct rollout *r);

/* The time for that stage is up. A conversation that has begun is scored as it stands. */
void rollout_take_timeout(struct rollout *r, struct error *why);

/* Returns false, with `why` set and nothing changed, if the environment refuses the reply. */
bool rollout_take_remote(struct rollout *r, const struct http_reply *reply, struct error *why);

/* `group`, whose member `index` is its own episode, is borrowed. */
void rollout_score(struct rollout *r, struct episode *const *group, size_t size, size_t index,
                   struct error *why);

/* Once the whole group is scored, completes the record. Fails if the reward is unusable. */
bool rollout_settle(struct rollout *r, struct error *why);

/* Whatever it was waiting for, it then needs a remote call or nothing. */
void rollout_close(struct rollout *r);
