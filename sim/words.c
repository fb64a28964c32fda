#include "sim/words.h"

#include "base/text.h"

void words_add(struct words *words, struct span word)
{
    for (size_t i = 0; i < words->count; i++)
        if (span_equal(words->items[i], word))
            return;
    if (words->count < WORDS_MAX)
        words->items[words->count++] = word;
}

struct span words_pick(const struct words *words, struct rng *rng)
{
    return words->items[rng_below(rng, words->count)];
}

bool words_next(struct span *rest, struct span *word)
{
    size_t start = 0;
    while (start < rest->size && !is_word_byte(rest->data[start]))
        start++;
    size_t end = start;
    while (end < rest->size && is_word_byte(rest->data[end]))
        end++;
    *word = span_slice(*rest, start, end);
    *rest = span_slice(*rest, end, rest->size);
    return word->size > 0;
}

void words_collect(struct words *words, struct span text, const char *alphabet, size_t min_length)
{
    for (struct span word; words_next(&text, &word);) {
        size_t matched = 0;
        while (matched < word.size && strchr(alphabet, word.data[matched]))
            matched++;
        if (matched == word.size && matched >= min_length)
            words_add(words, word);
    }
}

bool words_include(struct span text, const char *wanted)
{
    for (struct span word; words_next(&text, &word);)
        if (text_equal_any_case(word, span_of(wanted)))
            return true;
    return false;
}

uint64_t words_hash(struct span text)
{
    uint64_t hash = 0xCBF29CE484222325U; /* FNV-1a. */
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * 0x100000001B3U;
    return hash;
}
