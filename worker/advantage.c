#include "worker/advantage.h"

#include <math.h>

bool advantage_are_equal(double a, double b)
{
    /* Terms that cancel leave an error that is large beside their sum. */
    return fabs(a - b) <= 1e-12 * fmax(1, fmax(fabs(a), fabs(b)));
}

static double lead_of(const struct rollout *r, double origin)
{
    return advantage_are_equal(r->record.reward, origin) ? 0 : r->record.reward - origin;
}

void advantage_assign(struct rollout *const *rollouts, size_t count, bool scaled)
{
    /* Measured from the first reward, so that rounding cannot make equal rewards differ. */
    double origin = rollouts[0]->record.reward, mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += lead_of(rollouts[i], origin);
    mean /= (double)count;
    for (size_t i = 0; i < count; i++) {
        struct rollout_record *record = &rollouts[i]->record;
        record->advantage = lead_of(rollouts[i], origin) - mean;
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
        if (!advantage_are_equal(rollouts[i]->episode.score.correctness, correctness))
            return ENDING_DELIVERED;
        has_answer |= rollouts[i]->episode.score.has_answer;
    }
    if (correctness <= 0 || advantage_are_equal(correctness, 0))
        return has_answer ? ENDING_ALL_WRONG : ENDING_ALL_UNPARSABLE;
    return correctness >= 1 || advantage_are_equal(correctness, 1) ? ENDING_ALL_RIGHT
                                                                   : ENDING_ALL_ALIKE;
}
