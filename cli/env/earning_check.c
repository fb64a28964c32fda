#include "cli/env/earning_check.h"

#include "base/log.h"
#include "base/net/loop.h"
#include "base/text.h"
#include "cli/env/gold_forms.h"
#include "cli/env/prompt_reading.h"
#include "cli/env/scoring.h"
#include "envs/scoring/replies.h"

#define THOUGHT "Here is my answer."

enum { SAMPLE_MS = 2000, SHOWN_BYTES = 60 };

static const struct mismatch
    STORED = {true, true, "the gold answer itself is marked wrong", "see `rollq env check`"},
    OTHER_FRAME = {true, false, "the prompt asks for a form that the parser does not read",
                   "make the prompt and the parser agree"},
    UNASKED_FRAME = {false, false, "the parser needs a box or a tag that the prompt never names",
                     "ask for it in the prompt"};

/* What prompts ask to have around an answer, from the inside out. */
static const struct frame {
    const char *mark, *before, *after;
} FRAMES[] = {
    {"\\boxed", "\\boxed{", "}"}, {"####", "#### ", ""}, {"<answer>", "<answer>", "</answer>"}};

struct finding {
    const struct mismatch *mismatch;
    size_t count, first;
    char gold[SHOWN_BYTES + 4], written[SHOWN_BYTES + 4]; /* On the first. */
};

struct check {
    struct env *env;         /* A view. */
    struct scoring *scoring; /* Made when a reward first needs a call. */
    struct finding findings[GOLD_FORM_COUNT + 3];
    size_t tried;
    struct error failure; /* The first ends the check. */

    const json_t *example; /* The one that is being tried. */
    size_t number;
    const char *gold, *prompt;
};

/* The caller frees the result, which is empty after a failure. */
static struct score score_reply(struct check *c, const char *reply)
{
    struct transcript completion = {0};
    struct score score = {0};
    if (c->failure.kind)
        return score;
    buf_add_text(&transcript_add(&completion, CHAT_ASSISTANT)->content, reply);
    if (env_scores_at_once(c->env)) {
        struct env_exchange exchange = {0};
        struct stopped_rollout rollout = {.completion = &completion, .score = &score};
        env_score(c->env, c->example, &rollout, 1, 0, &exchange, &c->failure);
        env_exchange_reset(&exchange);
    } else {
        c->scoring = c->scoring ? c->scoring : scoring_new(c->env);
        score_and_wait(c->scoring, c->example, &completion, &score, &c->failure);
    }
    transcript_free(&completion);
    return score;
}

static bool earns(struct check *c, const char *reply)
{
    struct score score = score_reply(c, reply);
    bool is_right =
        env_has_gold(c->env) ? score.correctness >= 1 || score.reward > 0 : score.correctness > 0;
    score_free(&score);
    return is_right;
}

/* Each of these two returns a text for the caller to free. */
static char *as_parser_reads(const struct check *c, const char *answer)
{
    struct buf reply = {0};
    env_write_reply(c->env, THOUGHT, &answer, 1, &reply);
    return reply.data;
}

static bool asks_for_frame(const char *prompt, const struct frame *f)
{
    /* By itself, <answer> is as likely to be a placeholder. */
    return prompt_asks_for(prompt, f->mark) &&
           (*f->mark != '<' || prompt_has_any_word(prompt, WORDS(f->after, "tag", "tags")));
}

/* Leaves out the frames that `present` has already. */
static char *as_prompt_asks(const struct check *c, const char *answer, const char *present)
{
    char *text = mem_strdup(answer);
    for (const struct frame *f = FRAMES; f < FRAMES + COUNT_OF(FRAMES); f++) {
        if (strcasestr(present, f->mark) || !asks_for_frame(c->prompt, f))
            continue;
        char *inner = text;
        text = mem_printf("%s%s%s", f->before, inner, f->after);
        free(inner);
    }
    return text;
}

static bool earns_as_read(struct check *c, const char *answer)
{
    char *reply = as_parser_reads(c, answer);
    bool is_right = earns(c, reply);
    free(reply);
    return is_right;
}

static bool reads_back(struct check *c, const char *answer)
{
    char *reply = as_parser_reads(c, answer);
    struct score score = score_reply(c, reply);
    bool is_read = span_is(text_trim(buf_span(&score.parsed)), answer);
    score_free(&score);
    free(reply);
    return is_read;
}

/* Whether the made-up replies are known to be in a form that the parser reads. */
static bool knows_form(struct check *c, const struct spellings *spellings)
{
    return !env_guesses_form(c->env) ||
           (spellings->count && reads_back(c, buf_text(&spellings->texts[0])));
}

static bool earns_as_asked(struct check *c, const char *answer)
{
    char *framed = as_prompt_asks(c, answer, answer);
    char *reply = mem_printf(THINK_OPEN THOUGHT THINK_CLOSE "\n%s", framed);
    bool is_right = earns(c, reply) || earns(c, framed);
    free(reply);
    free(framed);
    return is_right;
}

/* A user's own scorer may read the reply for itself, whatever the parser is. */
static bool earns_somehow(struct check *c, const char *answer)
{
    return earns_as_read(c, answer) || (!env_has_gold(c->env) && earns_as_asked(c, answer));
}

/* A worked solution has its answer at the end. */
static void copy_ending(char out[SHOWN_BYTES + 4], const char *text)
{
    const char *start = strlen(text) > SHOWN_BYTES ? text + strlen(text) - SHOWN_BYTES : text;
    while (!text_starts_character(*start))
        start++;
    char *shown = mem_printf("%s%s", start > text ? "..." : "", start);
    text_copy_printable(out, SHOWN_BYTES + 4, span_of(shown));
    free(shown);
}

static void note(struct check *c, const struct mismatch *mismatch, const char *written)
{
    if (c->failure.kind)
        return;
    struct finding *f = c->findings;
    while (f->mismatch && f->mismatch != mismatch)
        f++;
    if (f->count++)
        return;
    f->mismatch = mismatch;
    f->first = c->number;
    copy_ending(f->gold, c->gold);
    copy_ending(f->written, written);
}

static bool names_required_mark(const struct check *c)
{
    char *mark = env_required_mark(c->env);
    const char *const BOX[] = {"box", NULL}, *const TAG[] = {mark, " tag", "xml", NULL};
    bool is_named = !mark || prompt_mentions(c->prompt, *mark == '<' ? TAG : BOX);
    free(mark);
    return is_named;
}

static void try_frames(struct check *c)
{
    char *own = as_parser_reads(c, c->gold), *extra = as_prompt_asks(c, c->gold, own);
    if (strcmp(extra, c->gold) != 0 && !earns_as_asked(c, c->gold) && !earns_as_read(c, extra))
        note(c, &OTHER_FRAME, extra);
    else if (!names_required_mark(c))
        note(c, &UNASKED_FRAME, c->gold);
    free(extra);
    free(own);
}

static void try_answers(struct check *c, const struct spellings *spellings)
{
    bool has_gold = env_has_gold(c->env);
    if (!has_gold && !spellings->count)
        return;
    bool stored_earns = earns_somehow(c, c->gold);
    /* Then the fault may well be in the made-up reply. */
    if (!stored_earns && (!has_gold || !knows_form(c, spellings)))
        return;
    bool spelling_earns = !spellings->count;
    for (size_t i = 0; i < spellings->count && !spelling_earns; i++)
        spelling_earns = earns_somehow(c, buf_text(&spellings->texts[i]));
    if (!spelling_earns)
        note(c, spellings->mismatch, buf_text(&spellings->texts[0]));
    else if (!stored_earns && !spellings->count)
        note(c, &STORED, c->gold);
    else if (stored_earns && has_gold)
        try_frames(c);
}

static void try_example(struct check *c, const json_t *example, size_t number)
{
    struct buf prompt = {0};
    prompt_write_text(json_object_get(example, "prompt"), &prompt);
    c->tried++;
    c->example = example;
    c->number = number;
    c->prompt = buf_text(&prompt);
    c->gold = json_span(json_object_get(example, "answer")).data;
    struct spellings spellings = spellings_of(example, c->prompt);
    if (prompt.size && *c->gold)
        try_answers(c, &spellings);
    spellings_free(&spellings);
    buf_free(&prompt);
}

/* Warns, and frees what `c` holds. Returns whether the reward surely cannot be earned. */
static bool finish(struct check *c, const struct mismatch *unreported)
{
    bool is_broken = false;
    for (size_t i = 0; i < COUNT_OF(c->findings) && c->findings[i].count; i++) {
        const struct finding *f = &c->findings[i];
        bool is_usual = 2 * f->count > c->tried;
        if (f->mismatch == unreported || !(is_usual || f->mismatch->matters_for_few))
            continue;
        is_broken |= is_usual && f->mismatch->is_sure && env_has_gold(c->env);
        log_warning(
            "%s: a right answer earns nothing on %zu of the %zu examples tried: %s. Example "
            "%zu has \"%s\", where a model would write \"%s\"; %s",
            env_name(c->env), f->count, c->tried, f->mismatch->cause, f->first, f->gold, f->written,
            f->mismatch->remedy);
    }
    if (c->failure.kind)
        log_warning("%s: a right answer to example %zu could not be scored: %s", env_name(c->env),
                    c->number, c->failure.text);
    scoring_free(c->scoring);
    free(c->env);
    return is_broken;
}

bool check_earning(struct env *env, const json_t *examples, struct error *err)
{
    struct check c = {.env = env_correctness_view(env)};
    for (size_t i = 0; i < json_array_size(examples) && !c.failure.kind; i++)
        try_example(&c, json_array_get(examples, i), i);
    return !finish(&c, &STORED) ||
           error_fail(err, "the reward cannot be earned on most examples; see the warning above");
}

void earning_sample_offer(struct earning_sample *sample, json_t *example)
{
    size_t number = sample->offered++;
    size_t place = number < EARNING_SAMPLE_SIZE ? number : rng_below(&sample->rng, number + 1);
    if (place >= EARNING_SAMPLE_SIZE)
        return;
    json_decref(sample->examples[place]);
    sample->examples[place] = json_incref(example);
    sample->numbers[place] = number;
}

void earning_sample_free(struct earning_sample *sample)
{
    for (size_t i = 0; i < EARNING_SAMPLE_SIZE; i++)
        json_decref(sample->examples[i]);
}

void earning_sample_check(const struct earning_sample *sample, struct env *env)
{
    if (!env_compares_for_free(env))
        return;
    struct check c = {.env = env_correctness_view(env)};
    uint64_t started_ms = clock_ms();
    for (size_t i = 0; i < EARNING_SAMPLE_SIZE && sample->examples[i] && !c.failure.kind; i++)
        if (env_scores_at_once(c.env) || clock_ms() - started_ms < SAMPLE_MS)
            try_example(&c, sample->examples[i], sample->numbers[i]);
    finish(&c, NULL);
}

void earning_check_some(struct env *env, const json_t *examples, const size_t *numbers)
{
    struct earning_sample sample = {0};
    for (size_t i = 0; i < json_array_size(examples); i++)
        earning_sample_offer(&sample, json_array_get(examples, i));
    for (size_t i = 0; numbers && i < EARNING_SAMPLE_SIZE && sample.examples[i]; i++)
        sample.numbers[i] = numbers[sample.numbers[i]];
    earning_sample_check(&sample, env);
    earning_sample_free(&sample);
}
