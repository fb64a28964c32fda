#include "worker/advantage.h"

#include <math.h>

void advantage_assign(struct rollout *const *rollouts, size_t count, bool scaled)
{
    /* Measured from the first reward, so that rounding cannot make equal rewards differ. */
    double origin = rollouts[0]->record.reward, mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += rollouts[i]->record.reward - origin;
    mean /= (double)count;
    for (size_t i = 0; i < count; i++) {
        struct rollout_record *record = &rollouts[i]->record;
        record->advantage = record->reward - origin - mean;
        variance += record->advantage * record->advantage / (double)count;
    }
    for (size_t i = 0; scaled && variance > 0 && i < count; i++)
        rollouts[i]->record.advantage /= sqrt(variance);
}

enum ending advantage_uniformity(struct rollout *const *rollouts, size_t count)
{
    double correctness = rollouts[0]->episode.score.correctness;
    bool has_answer = false;
    for (size_t i = 0; i < count; i++) {
        if (rollouts[i]->episode.score.correctness != correctness)
            return ENDING_DELIVERED;
        has_answer |= rollouts[i]->episode.score.has_answer;
    }
    if (correctness <= 0)
        return has_answer ? ENDING_ALL_WRONG : ENDING_ALL_UNPARSABLE;
    return correctness >= 1 ? ENDING_ALL_RIGHT : ENDING_ALL_ALIKE;
}
