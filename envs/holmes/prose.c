#include "envs/holmes/prose.h"

#include <ctype.h>

#include "base/text.h"

/* About half of the words in English prose are small ones. */
enum { MIN_KINDS_OF_SMALL = 3, MAX_WORDS_PER_SMALL = 5, MAX_WORD_BYTES = 64 };

static const char *const SMALL_WORDS[] = {
    "a",    "all",  "an",   "and",   "are",   "as",   "at",   "be",    "been", "but", "by",
    "for",  "from", "had",  "has",   "have",  "he",   "her",  "him",   "his",  "i",   "if",
    "in",   "is",   "it",   "my",    "no",    "not",  "of",   "on",    "or",   "our", "she",
    "so",   "that", "the",  "their", "there", "they", "this", "to",    "upon", "was", "we",
    "were", "what", "when", "which", "who",   "will", "with", "would", "you",
};
_Static_assert(COUNT_OF(SMALL_WORDS) <= 64, "each has a bit in a word");

static uint64_t bit_of_small(struct span word)
{
    for (size_t i = 0; i < COUNT_OF(SMALL_WORDS); i++)
        if (text_equal_any_case(word, span_of(SMALL_WORDS[i])))
            return (uint64_t)1 << i;
    return 0;
}

static bool gives_away(struct span word)
{
    static const char *const NAMES[] = {"sherlock", "holmes", "watson", "victorian", "elementary"};
    char text[MAX_WORD_BYTES + 1];
    text_copy_printable(text, sizeof text, word);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcasestr(text, NAMES[i]))
            return true;
    return word.size > MAX_WORD_BYTES || text_equal_any_case(word, span_of("formal")) ||
           text_equal_any_case(word, span_of("prose"));
}

bool prose_without_giveaways(struct span text, struct buf *out)
{
    size_t words = 0, small = 0;
    uint64_t kinds = 0;
    for (size_t at = 0, end; at < text.size; at = end) {
        for (end = at; end < text.size && isalpha((unsigned char)text.data[end]);)
            end++;
        bool is_word = end > at;
        end += !is_word;
        struct span piece = span_slice(text, at, end);
        uint64_t bit = is_word ? bit_of_small(piece) : 0;
        words += is_word;
        small += bit != 0;
        kinds |= bit;
        if (!is_word || !gives_away(piece))
            buf_add_span(out, piece);
    }
    return __builtin_popcountll(kinds) >= MIN_KINDS_OF_SMALL &&
           small * MAX_WORDS_PER_SMALL >= words;
}
