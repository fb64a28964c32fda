/* Picking words out of a prompt. */
#pragma once

#include "base/buf.h"
#include "base/rng.h"

enum { WORDS_MAX = 32 };

/* A letter, a digit, an underscore, or part of a character outside ASCII. */
static inline bool is_word_byte(char byte)
{
    unsigned char b = (unsigned char)byte;
    return (b | 0x20U) - 'a' < 26 || (unsigned)b - '0' < 10 || b == '_' || b >= 0x80;
}

/* A set, in the order first seen. Starts as {0}; words beyond WORDS_MAX are dropped. */
struct words {
    struct span items[WORDS_MAX];
    size_t count;
};

void words_add(struct words *words, struct span word);

/* `words` is not empty. */
struct span words_pick(const struct words *words, struct rng *rng);

/* Takes the next word from the front of `rest`. Returns false when there is none. */
bool words_next(struct span *rest, struct span *word);

/* Adds each word of `text` that is made only of `alphabet` and has at least `min_length` bytes. */
void words_collect(struct words *words, struct span text, const char *alphabet, size_t min_length);

/* Whether `text` has the word, in any letter case. */
bool words_include(struct span text, const char *wanted);

/* The same on every machine. */
uint64_t words_hash(struct span text);
