/* The group record: the msgpack map in a stream entry's `group` field. docs/stream-format.md
 * describes it for readers. */
#pragma once

#include <stdint.h>

#include "base/chat.h"

/* Three equally long arrays: uint32, uint8 and float32. */
struct segment {
    struct buf token_ids;
    struct buf mask;
    struct buf logprobs;
};

struct rollout_record {
    double reward;
    double advantage;
    const struct metric *metrics;
    size_t metric_count;
    const json_t *notes;          /* Texts by name, or NULL. */
    const json_t *prompt, *tools; /* Recorded only where they differ from the group's. */
    struct transcript completion;
    enum stop stop;
    int64_t first_version, last_version;
    uint64_t input_tokens, output_tokens;
    struct segment *segments;
    size_t segment_count;
};

struct group_record {
    uint64_t seq;
    const char *env;
    uint32_t example;
    const json_t *content; /* The example, for its `answer` and `info`. */
    const json_t *sampling;
    const char *model;
    const char *logprob_mode;
    bool with_segments;
    bool is_unscored; /* It failed, so its rollouts have only their transcripts. */
    const struct rollout_record *const *rollouts;
    size_t rollout_count; /* At least 1. The first gives the group its prompt and tools. */
};

void record_encode(struct buf *out, const struct group_record *group);
