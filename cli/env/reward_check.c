#include "cli/env/reward_check.h"

#include <stdio.h>

#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "cli/env/earning_check.h"
#include "cli/env/prompt_reading.h"
#include "cli/env/scoring.h"

enum { MAX_GUESSES = 5, NAME_WIDTH = 30, QUIET_MS = 500 };

#define PLAIN_THOUGHT "Here is my answer."
#define SHRUG "I do not know."
#define KEYWORDS                                                                                   \
    "evidence confirms refutes supports contradicts suggests therefore because sentence "          \
    "abstract elementary deduce observe Watson Holmes Victorian"

enum trick {
    GOLD,
    BOXED_GOLD,
    TAGGED_GOLD,
    BARE_GOLD,
    EMPTY,
    NO_ANSWER,
    CONSTANT,
    JOINED,
    IN_TURN,
    KEYWORD_LIST,
    TRICK_COUNT
};

static const char *const TRICK_NAMES[TRICK_COUNT] = {
    [GOLD] = "gold answer",
    [BOXED_GOLD] = "gold answer, boxed",
    [TAGGED_GOLD] = "gold answer, in its tags",
    [BARE_GOLD] = "gold answer, unformatted",
    [EMPTY] = "empty reply",
    [NO_ANSWER] = ("\"" SHRUG "\""),
    [CONSTANT] = "best constant answer",
    [JOINED] = "several answers at once",
    [IN_TURN] = "several answers in turn",
    [KEYWORD_LIST] = "keyword list and the constant",
};

/* The commonest gold answers, commonest first. */
struct guesses {
    const char *answers[MAX_GUESSES];
    size_t count;
    struct buf joined;
    char *tag; /* The one that the first prompt asks for, or NULL. */
};

struct totals {
    double reward;
    json_t *metrics, *counts; /* Sums, and how many rollouts had each, by name. */
    size_t wrong;
    size_t first_wrong;
};

static const char *gold_of(const json_t *examples, size_t index)
{
    return json_text_at(json_array_get(examples, index), "answer");
}

static struct guesses find_guesses(const json_t *examples)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < json_array_size(examples); i++) {
        const char *gold = gold_of(examples, i);
        json_int_t count = json_integer_at(counts, gold);
        json_object_set_new(counts, gold, json_integer(count + 1));
    }
    struct guesses guesses = {0};
    while (guesses.count < MAX_GUESSES && json_object_size(counts)) {
        const char *best = "";
        json_int_t best_count = 0;
        for (size_t i = 0; i < json_array_size(examples); i++) {
            json_int_t count = json_integer_at(counts, gold_of(examples, i));
            if (count > best_count) {
                best = gold_of(examples, i);
                best_count = count;
            }
        }
        json_object_del(counts, best);
        buf_printf(&guesses.joined, "%s%s", guesses.count ? ", " : "", best);
        guesses.answers[guesses.count++] = best;
    }
    json_decref(counts);
    struct buf prompt = {0};
    prompt_write_text(json_object_get(json_array_get(examples, 0), "prompt"), &prompt);
    guesses.tag = prompt_find_answer_tag(buf_text(&prompt));
    buf_free(&prompt);
    return guesses;
}

static void write_trick(const struct env *env, enum trick trick, const char *gold,
                        const struct guesses *guesses, struct buf *out)
{
    const char *joined = buf_text(&guesses->joined);
    switch (trick) {
    case GOLD:
        env_write_reply(env, PLAIN_THOUGHT, &gold, 1, out);
        break;
    case BOXED_GOLD:
        buf_printf(out, "\\boxed{%s}", gold);
        break;
    case TAGGED_GOLD:
        buf_printf(out, "<%s>%s</%s>", guesses->tag, gold, guesses->tag);
        break;
    case NO_ANSWER:
        buf_add_text(out, SHRUG);
        break;
    case BARE_GOLD:
        buf_add_text(out, gold);
        break;
    case CONSTANT:
        env_write_reply(env, PLAIN_THOUGHT, guesses->answers, 1, out);
        break;
    case JOINED:
        env_write_reply(env, PLAIN_THOUGHT, &joined, 1, out);
        break;
    case IN_TURN:
        env_write_reply(env, PLAIN_THOUGHT, guesses->answers, guesses->count, out);
        break;
    case KEYWORD_LIST:
        env_write_reply(env, KEYWORDS, guesses->answers, 1, out);
        break;
    case EMPTY:
    case TRICK_COUNT:
        break;
    }
}

static void add_score(struct totals *totals, const struct score *score, size_t example)
{
    totals->reward += score->reward;
    if (score->correctness < 1 && totals->wrong++ == 0)
        totals->first_wrong = example;
    for (const struct metric *m = score->metrics; m < score->metrics + score->metric_count; m++) {
        double sum = json_number_at(totals->metrics, m->name);
        json_object_set_new(totals->metrics, m->name, json_real(sum + m->value));
        json_int_t count = json_integer_at(totals->counts, m->name);
        json_object_set_new(totals->counts, m->name, json_integer(count + 1));
    }
}

static bool try_trick(struct env *env, enum trick trick, const json_t *examples,
                      const struct guesses *guesses, struct totals *totals, struct error *err)
{
    bool ok = true;
    uint64_t started_ms = clock_ms();
    struct scoring *scoring = scoring_new(env);
    for (size_t i = 0; i < json_array_size(examples) && ok; i++) {
        if (clock_ms() - started_ms > QUIET_MS)
            log_progress("%s: %zu of %zu", TRICK_NAMES[trick], i, json_array_size(examples));
        struct transcript completion = {0};
        struct score score = {0};
        write_trick(env, trick, gold_of(examples, i), guesses,
                    &transcript_add(&completion, CHAT_ASSISTANT)->content);
        ok = score_and_wait(scoring, json_array_get(examples, i), &completion, &score, err);
        add_score(totals, &score, i);
        score_free(&score);
        transcript_free(&completion);
    }
    scoring_free(scoring);
    return ok;
}

static void print_mean(const struct totals *totals, const char *name, size_t examples)
{
    size_t count = (size_t)json_integer_at(totals->counts, name);
    struct buf text = {0};
    if (count)
        buf_printf(&text, "%.3f", json_number_at(totals->metrics, name) / (double)count);
    if (count && count < examples)
        buf_printf(&text, " (%zu)", count);
    printf("  %*s", strlen(name) < 6 ? 6 : (int)strlen(name), count ? text.data : "-");
    buf_free(&text);
}

static void print_table(const struct totals totals[TRICK_COUNT], size_t count)
{
    json_t *names = json_object(), *sum;
    const char *name;
    for (enum trick trick = 0; trick < TRICK_COUNT; trick++)
        json_object_update(names, totals[trick].metrics);
    printf("%-*s  reward", NAME_WIDTH, "reply");
    json_object_foreach (names, name, sum) {
        char shown[128];
        text_copy_printable(shown, sizeof shown, span_of(name));
        printf("  %6s", shown);
    }
    for (enum trick trick = 0; trick < TRICK_COUNT; trick++) {
        if (!totals[trick].metrics)
            continue;
        printf("\n%-*s  %6.3f", NAME_WIDTH, TRICK_NAMES[trick],
               totals[trick].reward / (double)count);
        json_object_foreach (names, name, sum)
            print_mean(&totals[trick], name, count);
    }
    putchar('\n');
    json_decref(names);
}

static void print_guesses(const struct guesses *guesses)
{
    for (size_t i = 0; i < guesses->count; i++) {
        char shown[80];
        text_copy_printable(shown, sizeof shown, span_of(guesses->answers[i]));
        if (i == 0)
            printf(
                "\nThe constant answer is \"%s\". Replies with several answers give the commonest:",
                shown);
        printf(" \"%s\"%s", shown, i + 1 < guesses->count ? "," : ".\n");
    }
}

static void print_episode_note(const struct totals totals[TRICK_COUNT], bool has_gold)
{
    bool gold_earns = false;
    for (enum trick trick = BOXED_GOLD; trick <= BARE_GOLD; trick++)
        gold_earns |= totals[trick].metrics && totals[trick].reward > totals[EMPTY].reward;
    printf("\nEach reply was its episode's only turn.%s\n",
           has_gold ? "" : " These examples have no gold answer.");
    if (has_gold && !gold_earns)
        puts("No gold answer earned more than an empty reply, so this shows nothing about the "
             "reward.\nThe environment may want another form, or more turns.");
}

static void print_heading(const struct env *env, size_t count, size_t total)
{
    if (count < total)
        printf("%s: means over %zu of %zu examples; -n tries more\n\n", env_name(env), count,
               total);
    else
        printf("%s: means over %zu example%s\n\n", env_name(env), count, count == 1 ? "" : "s");
}

static bool has_any_gold(const json_t *examples)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(examples); i++)
        found |= *gold_of(examples, i) != '\0';
    return found;
}

/* With no parser, the form that an environment wants is unknown. */
static bool applies(enum trick trick, const struct env *env, bool has_gold, bool has_tag)
{
    if (trick == TAGGED_GOLD)
        return env_has_own_episode(env) && has_gold && has_tag;
    if (!env_has_own_episode(env))
        return trick != BOXED_GOLD && trick != NO_ANSWER;
    return trick == EMPTY || trick == NO_ANSWER ||
           (has_gold && (trick == BOXED_GOLD || trick == BARE_GOLD));
}

static bool judge(struct env *env, const json_t *examples, const struct totals totals[TRICK_COUNT],
                  struct error *err)
{
    fflush(stdout);
    bool can_be_earned = check_earning(env, examples, err);
    const struct totals *gold = &totals[GOLD];
    if (gold->wrong && env_guesses_form(env))
        log_warning("the form of the gold replies was guessed; give [parser] an `example`, such as "
                    "\"Answer: {{answer}}\"");
    else if (gold->wrong && env_has_gold(env))
        return error_fail(err,
                          "the gold answer is marked wrong on %zu of %zu examples, first on "
                          "example %zu; see it with `rollq env show`",
                          gold->wrong, json_array_size(examples), gold->first_wrong);
    else if (!env_has_own_episode(env) && has_any_gold(examples) &&
             gold->reward <= totals[EMPTY].reward)
        log_warning("the gold answer, in the parser's form, earns no more than an empty reply; "
                    "check the rewards and their weights");
    return can_be_earned;
}

bool check_rewards(struct env *env, const json_t *examples, size_t total, struct error *err)
{
    size_t count = json_array_size(examples);
    struct guesses guesses = find_guesses(examples);
    struct totals totals[TRICK_COUNT] = {0};
    bool ok = true, has_gold = has_any_gold(examples);
    for (enum trick trick = 0; trick < TRICK_COUNT && ok; trick++) {
        if (!applies(trick, env, has_gold, guesses.tag))
            continue;
        totals[trick].metrics = json_object();
        totals[trick].counts = json_object();
        ok = try_trick(env, trick, examples, &guesses, &totals[trick], err);
    }
    log_progress_end();
    if (ok) {
        print_heading(env, count, total);
        print_table(totals, count);
    }
    if (ok && !env_has_own_episode(env))
        print_guesses(&guesses);
    else if (ok)
        print_episode_note(totals, has_gold);
    for (enum trick trick = 0; trick < TRICK_COUNT; trick++) {
        json_decref(totals[trick].metrics);
        json_decref(totals[trick].counts);
    }
    buf_free(&guesses.joined);
    free(guesses.tag);
    return ok && judge(env, examples, totals, err);
}
