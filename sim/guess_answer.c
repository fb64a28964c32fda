#include "sim/guess.h"

#include <ctype.h>

#include "base/text.h"
#include "sim/words.h"

enum { MIN_LABEL_LENGTH = 4, MIN_NAME_LENGTH = 3, MAX_COUNT = 5, PHRASE_WORDS = 8 };

void guess_reasoning(struct buf *out, size_t count, struct rng *rng)
{
    static const char *const WORDS[] = {
        " the",   " evidence", " suggests", " that",  " this",    " follows", " from",  " what",
        " given", " because",  " each",     " point", " appears", " so",      " holds", " again",
    };
    /* One random phrase, repeated, is far cheaper to write and to split than a random text. */
    struct span phrase[PHRASE_WORDS];
    for (size_t i = 0; i < PHRASE_WORDS; i++)
        phrase[i] = span_of(WORDS[rng_below(rng, COUNT_OF(WORDS))]);
    for (size_t i = 0; i < count; i++)
        buf_add_span(out, i ? phrase[i % PHRASE_WORDS] : span_of("Perhaps"));
}

static bool mentions(const struct chat_request *r, const char *text)
{
    return text_find(r->instructions, text, 0) != TEXT_NOT_FOUND ||
           text_find(r->question, text, 0) != TEXT_NOT_FOUND;
}

static struct span last_line(struct span text)
{
    text = text_trim(text);
    size_t newline = text_find_last(text, "\n");
    return newline == TEXT_NOT_FOUND ? text : span_slice(text, newline + 1, text.size);
}

/* The labels of lines that begin like "A.", "A)", "A:", "(A)" or "1.". */
static void collect_options(struct words *options, struct span text)
{
    for (size_t at = 0; (at = text_find(text, "\n", at)) != TEXT_NOT_FOUND;) {
        at += 1 + (at + 1 < text.size && text.data[at + 1] == '(');
        if (at + 1 >= text.size)
            break;
        unsigned char label = (unsigned char)text.data[at];
        char mark = text.data[at + 1];
        if ((isupper(label) || isdigit(label)) && (mark == '.' || mark == ')' || mark == ':'))
            words_add(options, span_slice(text, at, at + 1));
    }
}

static void collect_labels(struct words *labels, struct span text)
{
    words_collect(labels, text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_", MIN_LABEL_LENGTH);
}

static bool offers_yes_or_no(struct span text)
{
    return words_include(text, "yes") && words_include(text, "no");
}

/* What there is to choose from, or fewer than two words if the prompt does not say. Only the end
 * of the question is read for labels, as the rest may be any document. */
static struct words choices_of(const struct chat_request *r)
{
    struct span ending = last_line(r->question);
    struct words choices = {0};
    if (offers_yes_or_no(r->instructions) || offers_yes_or_no(ending))
        return choices;
    collect_labels(&choices, r->instructions);
    if (choices.count < 2)
        collect_labels(&choices, ending);
    if (choices.count < 2) {
        choices.count = 0;
        collect_options(&choices, r->question);
    }
    return choices;
}

static void write_choice(struct buf *out, const struct chat_request *r, struct rng *rng)
{
    struct words choices = choices_of(r);
    if (choices.count >= 2)
        buf_add_span(out, words_pick(&choices, rng));
    else if (words_include(r->question, "how") && words_include(r->question, "many"))
        buf_printf(out, "%d", 1 + (int)rng_below(rng, MAX_COUNT));
    else
        buf_add_text(out, rng_below(rng, 2) ? "yes" : "no");
}

static bool is_capitalised(struct span word)
{
    return word.size >= MIN_NAME_LENGTH && isupper((unsigned char)word.data[0]) &&
           islower((unsigned char)word.data[1]);
}

/* Takes the next run of capitalised words that does not begin a sentence. */
static bool next_name(struct span *rest, struct span *name)
{
    const char *start = rest->data;
    while (words_next(rest, name)) {
        if (!is_capitalised(*name) || name->data - start < 2 || name->data[-1] != ' ' ||
            !(islower((unsigned char)name->data[-2]) || name->data[-2] == ','))
            continue;
        struct span after = *rest, word;
        while (words_next(&after, &word) && is_capitalised(word) && word.data == rest->data + 1 &&
               rest->data[0] == ' ') {
            name->size += 1 + word.size;
            *rest = after;
        }
        return true;
    }
    return false;
}

/* The more often a name appears, the likelier it is. */
static struct span pick_name(struct span story, struct rng *rng)
{
    struct span picked = span_of("the butler");
    uint64_t seen = 0;
    for (struct span name; next_name(&story, &name);)
        if (rng_below(rng, ++seen) == 0)
            picked = name;
    return picked;
}

void guess_answer(const struct chat_request *r, struct rng *rng, struct buf *opening,
                  struct buf *closing)
{
    if (mentions(r, "<verdict>")) {
        struct span name = pick_name(r->question, rng);
        buf_add_text(opening, "<ponder>\n");
        buf_printf(closing, ".\n</ponder>\n<verdict>\n%.*s\n</verdict>", SPAN_ARGS(name));
        return;
    }
    bool thinks = mentions(r, "<think>");
    buf_add_text(opening, thinks ? "<think>\n" : "");
    buf_add_text(closing, thinks ? ".\n</think>\n\\boxed{" : ".\n\\boxed{");
    write_choice(closing, r, rng);
    buf_add_text(closing, "}");
}
