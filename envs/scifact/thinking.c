#include "envs/scifact/thinking.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

/* Points out of 100. Each bonus is capped. */
enum {
    QUOTE_POINTS = 40,
    REFERENCE_POINTS = 15,
    MAX_REFERENCES = 2,
    TERM_POINTS = 10,
    MAX_TERMS = 3,
    MIN_QUOTE_WORDS = 3,
};

/* Beginnings of words, so that "support" and "supported" are one term. */
static const char *const TERMS[] = {
    " evidence",  " confirm",     " refut",    " support",   " contradict", " suggest",
    " indicat",   " conclu",      " demonstr", " therefore", " because",    " direct",
    " consisten", " inconsisten", " however",  " implies",
};

struct abstract {
    struct buf words;
    size_t sentence_count;
};

/* Lower-case words, each with a space before it, so that letter case, spacing and punctuation do
 * not affect a search. The caller adds the last space. */
static void add_words(struct buf *out, struct span text)
{
    bool in_word = false;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool is_letter = isalnum(byte) || byte >= 0x80;
        if (is_letter && !in_word)
            buf_add_text(out, " ");
        if (is_letter)
            *(char *)buf_extend(out, 1) = (char)tolower(byte);
        in_word = is_letter;
    }
}

static struct buf words_of(struct span text)
{
    struct buf words = {0};
    add_words(&words, text);
    buf_add_text(&words, " ");
    return words;
}

static bool contains(struct span text, const char *part)
{
    return text_find(text, part, 0) != TEXT_NOT_FOUND;
}

static struct span last_user_message(const json_t *prompt)
{
    for (size_t i = json_array_size(prompt); i-- > 0;) {
        const json_t *message = json_array_get(prompt, i);
        if (span_is(json_span(json_object_get(message, "role")), "user"))
            return json_span(json_object_get(message, "content"));
    }
    return json_span(prompt);
}

static struct abstract read_abstract(struct span question)
{
    struct abstract abstract = {0};
    size_t heading = text_find_last(question, ABSTRACT_HEADING);
    size_t at = heading == TEXT_NOT_FOUND ? question.size : heading + strlen(ABSTRACT_HEADING);
    while (at < question.size) {
        size_t end = text_find(question, "\n", at);
        struct span line = span_slice(question, at, end == TEXT_NOT_FOUND ? question.size : end);
        char number[32];
        snprintf(number, sizeof number, "[%zu]", abstract.sentence_count);
        if (!text_starts_with(line, number))
            break;
        add_words(&abstract.words, span_slice(line, strlen(number), line.size));
        abstract.sentence_count++;
        at += line.size + 1;
    }
    buf_add_text(&abstract.words, " ");
    return abstract;
}

static bool is_in_abstract(struct span quote, const struct abstract *abstract)
{
    struct buf words = words_of(quote);
    bool found = text_count(buf_span(&words), " ") > MIN_QUOTE_WORDS &&
                 contains(buf_span(&abstract->words), words.data);
    buf_free(&words);
    return found;
}

static size_t quote_mark_size(struct span text)
{
    if (text_starts_with(text, "\""))
        return 1;
    return text_starts_with(text, "“") || text_starts_with(text, "”") ? strlen("“") : 0;
}

/* Tries the text between every two neighbouring marks, so that a stray one does no harm. */
static bool quotes_abstract(struct span thought, const struct abstract *abstract)
{
    size_t start = TEXT_NOT_FOUND;
    for (size_t i = 0; i < thought.size; i++) {
        size_t mark = quote_mark_size(span_slice(thought, i, thought.size));
        if (!mark)
            continue;
        if (start <= i && is_in_abstract(span_slice(thought, start, i), abstract))
            return true;
        start = i + mark;
    }
    return false;
}

static int count_references(struct span thought, struct span words, size_t sentence_count)
{
    int count = 0;
    for (size_t i = 0; i < sentence_count && count < MAX_REFERENCES; i++) {
        char bracketed[32], singular[48], plural[48];
        snprintf(bracketed, sizeof bracketed, "[%zu]", i);
        snprintf(singular, sizeof singular, " sentence %zu ", i);
        snprintf(plural, sizeof plural, " sentences %zu ", i);
        count +=
            contains(thought, bracketed) || contains(words, singular) || contains(words, plural);
    }
    return count;
}

static int count_terms(struct span words)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(TERMS) && count < MAX_TERMS; i++)
        count += contains(words, TERMS[i]);
    return count;
}

double reward_thinking(const struct attempt *attempt)
{
    struct span thought = reply_thought(replies_last(attempt->replies));
    struct buf words = words_of(thought);
    struct abstract abstract =
        read_abstract(last_user_message(json_object_get(attempt->example, "prompt")));
    int points =
        QUOTE_POINTS * quotes_abstract(thought, &abstract) +
        REFERENCE_POINTS * count_references(thought, buf_span(&words), abstract.sentence_count) +
        TERM_POINTS * count_terms(buf_span(&words));
    buf_free(&abstract.words);
    buf_free(&words);
    return points / 100.0;
}
