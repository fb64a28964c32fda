#include "broker/curriculum.h"

#include "base/rng.h"

/* Also bounds the draws that are skipped for each task, on average. */
enum { MOST_POOLED_FOR_EACH_LEFT = 100 };

void curriculum_load(struct curriculum *c, const struct settings *s, struct example_scores *scores)
{
    curriculum_free(c);
    *c = (struct curriculum){.settings = s, .scores = *scores};
    *scores = (struct example_scores){0};
    for (size_t i = 0; i < s->source_count; i++)
        example_scores_count(&c->scores, s, i, c->counts[i]);
}

void curriculum_free(struct curriculum *c)
{
    example_scores_free(&c->scores);
}

static void set_score(struct curriculum *c, size_t source, uint32_t example, float score)
{
    float *own = &c->scores.of[source][example];
    c->counts[source][pool_of(c->settings, *own)]--;
    c->counts[source][pool_of(c->settings, score)]++;
    *own = score;
}

/* One pass chooses exactly that many, each with the same chance. */
static void return_share(struct curriculum *c, size_t source, enum example_pool pool, double share,
                         struct rng *rng)
{
    int64_t left = c->counts[source][pool], wanted = llround((double)left * share);
    c->returned[source] += wanted;
    for (uint32_t example = 0; wanted; example++) {
        if (pool_of(c->settings, c->scores.of[source][example]) == pool &&
            (int64_t)rng_below(rng, (uint64_t)left--) < wanted) {
            set_score(c, source, example, 0);
            wanted--;
        }
    }
}

void curriculum_return_fractions(struct curriculum *c, uint64_t seed)
{
    struct rng rng = {seed};
    for (size_t i = 0; i < c->settings->source_count; i++) {
        return_share(c, i, POOL_EASY, c->settings->easy_fraction, &rng);
        return_share(c, i, POOL_HARD, c->settings->hard_fraction, &rng);
    }
}

void curriculum_take_entry(struct curriculum *c, const struct ledger_entry *entry)
{
    if (entry->marker || entry->source >= c->settings->source_count ||
        !c->scores.of[entry->source] ||
        entry->example >= c->settings->sources[entry->source].example_count)
        return;
    double sum = 0;
    size_t count = ledger_entry_is_scored(entry) ? ledger_sum_rewards(entry->rewards, &sum) : 0;
    if (count)
        set_score(c, entry->source, entry->example, score_of(sum / (double)count));
    if (entry->outcome == OUTCOME_DELIVERED)
        c->fruitless[entry->source] = 0;
    else if (entry->outcome == OUTCOME_FILTERED || entry->outcome == OUTCOME_FAILED)
        c->fruitless[entry->source] +=
            !pool_of(c->settings, c->scores.of[entry->source][entry->example]);
}

/* A step should not have to repeat an example, unless the source is so small that it always did.
 * Nor may those that are never delivered be all that is left, which would stop the run. */
static bool has_too_few(const struct curriculum *c, size_t source)
{
    int64_t count = c->settings->sources[source].example_count, half = (count + 1) / 2;
    int64_t left = c->counts[source][POOL_NONE];
    return (left < c->settings->groups_per_step && left < half) ||
           left < count / MOST_POOLED_FOR_EACH_LEFT || c->fruitless[source] >= left ||
           2 * c->fruitless[source] >= c->settings->max_filtered_in_a_row;
}

void curriculum_skip(struct curriculum *c, struct cursor *cursor)
{
    const struct settings *s = c->settings;
    size_t source = schedule_next_source(cursor, s);
    const float *scores = c->scores.of[source];
    if (!scores)
        return;
    if (has_too_few(c, source)) {
        return_share(c, source, POOL_EASY, 1, &(struct rng){0});
        return_share(c, source, POOL_HARD, 1, &(struct rng){0});
        c->fruitless[source] = 0;
    }
    while (pool_of(s, scores[schedule_example(s, source, cursor->drawn[source])])) {
        cursor->drawn[source]++;
        cursor->skipped[source]++;
    }
}

int64_t curriculum_take_returned(struct curriculum *c, size_t source)
{
    int64_t count = c->returned[source];
    c->returned[source] = 0;
    return count;
}
