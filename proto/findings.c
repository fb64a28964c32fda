#include "proto/findings.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

static const double REWARD_RISE = 0.15, CORRECTNESS_RISE = 0.02;
static const double NEAR_LIMIT = 0.7, LENGTH_RISE = 1.25;
static const double STALE_SHARE = 0.75;

enum { TREND_ROLLOUTS = 128, STALE_GROUPS = 16 };

static void add(json_t *list, const char *name, const char *format, ...) PRINTF_LIKE(3);

static void add(json_t *list, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    json_array_append_new(
        list, json_pack("{ss so}", "finding", name, "text", json_vsprintf(format, args)));
    va_end(args);
}

/* By the lower end of Wilson's interval, so that a few rollouts prove little. */
static bool surely_above(struct mean m, double share)
{
    const double z = 2;
    if (!m.count)
        return false;
    double p = m.sum / m.count, spread = z * sqrt(fmax(0, m.count * p * (1 - p)) + z * z / 4);
    return (m.sum + z * z / 2 - spread) / (m.count + z * z) > share;
}

static bool find_share(json_t *list, struct mean m, double share, const char *name,
                       const char *what, const char *remedy)
{
    bool found = surely_above(m, share);
    if (found)
        add(list, name, "%.0f%% of %.0f %s; %s", 100 * m.sum / m.count, m.count, what, remedy);
    return found;
}

static void find_lack_of_spread(json_t *list, const struct symptoms *s)
{
    const struct mean *of = s->recent->of;
    struct mean flat = {of[FIGURE_SIGNAL].count - of[FIGURE_SIGNAL].sum, of[FIGURE_SIGNAL].count};
    if (!find_share(list, of[FIGURE_ALL_RIGHT], 0.7, "too_easy", "groups are all right",
                    "use harder examples, as these teach little") &&
        !find_share(list, of[FIGURE_ALL_WRONG], 0.7, "too_hard", "groups are all wrong",
                    "check the reward with `rollq env check`, then try easier examples or more "
                    "rollouts of each"))
        find_share(list, flat, 0.7, "no_spread", "groups have one reward throughout",
                   "raise the temperature, or use a finer reward");
}

static void find_sameness(json_t *list, const struct mean *of)
{
    if (!find_share(list, of[FIGURE_SAME_REPLY], 0.8, "one_reply",
                    "replies are the same as one to another question",
                    "read some, and see with `rollq env check` what a fixed reply earns"))
        find_share(
            list, of[FIGURE_SAME_ANSWER], 0.8, "one_answer",
            "answers are the same as one to a question with another gold answer",
            "balance the data's answers, and see with `rollq env check` what a fixed one earns");
}

static void find_trends(json_t *list, const struct figures *first, const struct figures *recent,
                        bool is_truncated)
{
    if (!first ||
        fmin(first->of[FIGURE_REWARD].count, recent->of[FIGURE_REWARD].count) < TREND_ROLLOUTS)
        return;
    double was = figures_mean(first, FIGURE_REWARD), is = figures_mean(recent, FIGURE_REWARD);
    double was_right = figures_mean(first, FIGURE_CORRECTNESS);
    double is_right = figures_mean(recent, FIGURE_CORRECTNESS);
    if (is - was >= REWARD_RISE * fmax(1, fabs(was)) && is_right - was_right <= CORRECTNESS_RISE)
        add(list, "reward_without_correctness",
            "the reward has risen from %.3g to %.3g, while correctness went from %.3g to %.3g; see "
            "which metric rose, and lower its weight if it is being gamed",
            was, is, was_right, is_right);
    was = figures_mean(first, FIGURE_LENGTH_SHARE);
    is = figures_mean(recent, FIGURE_LENGTH_SHARE);
    if (!is_truncated && was && is >= NEAR_LIMIT && is >= LENGTH_RISE * was)
        add(list, "length_drift",
            "replies have grown from %.0f%% to %.0f%% of max_tokens; raise it before they are cut "
            "off, or penalise length",
            100 * was, 100 * is);
}

static void find_staleness(json_t *list, const struct symptoms *s)
{
    double steps = figures_mean(s->recent, FIGURE_STALENESS);
    if (s->recent->of[FIGURE_STALENESS].count >= STALE_GROUPS && steps > (double)s->async_level &&
        steps >= STALE_SHARE * (double)s->bound)
        add(list, "stale",
            "groups are %.1f steps old on average, and max_off_policy_steps is %" PRId64 "; lower "
            "oversampling_factor or that bound if training is unstable",
            steps, s->bound);
    /* Workers of the first release report no deliveries, while the broker reports what expires. */
    if (s->recent->of[FIGURE_STALENESS].count)
        find_share(list, s->recent->of[FIGURE_EXPIRED], 0.05, "expiring",
                   "groups expire and are sampled again",
                   "raise max_off_policy_steps or batch_size, or lower oversampling_factor");
}

json_t *findings_of(const struct symptoms *s)
{
    const struct mean *of = s->recent->of;
    json_t *list = json_array();
    bool is_truncated =
        find_share(list, of[FIGURE_TRUNCATED], 0.2, "truncated", "rollouts are cut off",
                   "raise max_tokens, the server's context or the time limit");
    bool is_unparsed =
        find_share(list, of[FIGURE_UNPARSED], 0.25, "unparsed",
                   "rollouts end with no answer that the parser finds",
                   "read some, and make the prompt and the parser agree on the form");
    bool is_out_of_turns =
        find_share(list, of[FIGURE_OUT_OF_TURNS], 0.25, "out_of_turns",
                   "rollouts use all their turns and give no answer",
                   "raise max_turns, or say in the prompt how many calls there may be");
    /* Any of them would explain it. */
    if (!is_truncated && !is_unparsed && !is_out_of_turns)
        find_lack_of_spread(list, s);
    find_sameness(list, of);
    find_share(list, of[FIGURE_TOOL_ERRORS], 0.5, "tool_errors", "tool calls get an error",
               "read some, and check the tools' descriptions and the server's tool-call parser");
    if (s->is_training) {
        find_trends(list, s->first, s->recent, is_truncated);
        find_staleness(list, s);
    }
    return list;
}
