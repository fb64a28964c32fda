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
    size_t right = 0, wrong = 0, unparsable = 0;
    for (size_t i = 0; i < count; i++) {
        right += rollouts[i]->episode.score.correctness >= 1;
        wrong += rollouts[i]->episode.score.correctness <= 0;
        unparsable += !rollouts[i]->episode.score.has_answer;
    }
    if (wrong == count)
        return unparsable == count ? ENDING_ALL_UNPARSABLE : ENDING_ALL_WRONG;
    return right == count ? ENDING_ALL_RIGHT : ENDING_DELIVERED;
}
