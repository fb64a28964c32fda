#include "proto/store/scores.h"

const char *const POOL_NAMES[] = {"none", "easy", "hard"};

enum example_pool pool_of(const struct settings *s, float score)
{
    if (!score_is_set(score))
        return POOL_NONE;
    if (s->easy_threshold && score >= (float)json_number_value(s->easy_threshold))
        return POOL_EASY;
    if (s->hard_threshold && score <= (float)json_number_value(s->hard_threshold))
        return POOL_HARD;
    return POOL_NONE;
}

void example_scores_count(const struct example_scores *scores, const struct settings *s,
                          size_t source, int64_t counts[POOLS])
{
    for (uint32_t i = 0; scores->of[source] && i < s->sources[source].example_count; i++)
        counts[pool_of(s, scores->of[source][i])]++;
}

void example_scores_free(struct example_scores *scores)
{
    for (size_t i = 0; i < SETTINGS_MAX_SOURCES; i++)
        free(scores->of[i]);
    *scores = (struct example_scores){0};
}

struct example_scores example_scores_parse(const redisReply *list, const struct settings *s)
{
    struct example_scores scores = {0};
    for (size_t i = 0; settings_has_pools(s) && i < s->source_count; i++) {
        const struct source *source = &s->sources[i];
        if (!source_serves(source, SOURCE_TRAIN))
            continue;
        struct span stored = resp_span(resp_at(list, i));
        size_t size = source->example_count * sizeof(float);
        scores.of[i] = mem_new(source->example_count, sizeof(float));
        memcpy(scores.of[i], stored.data, stored.size < size ? stored.size : size);
    }
    return scores;
}
