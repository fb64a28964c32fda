/* What a prompt's text asks for, as far as plain searches can tell. They know only English. */
#pragma once

#include "base/json.h"

enum { MAX_OPTIONS = 26 };

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Appends the text of every message. */
void prompt_write_text(const json_t *prompt, struct buf *out);

/* The first place where `word` stands by itself, or NULL. */
const char *prompt_find_word(const char *prompt, const char *word);
const char *prompt_find_word_any_case(const char *prompt, const char *word);

/* Whether it holds one of `parts`, which end with NULL, in any letter case. */
bool prompt_mentions(const char *prompt, const char *const *parts);

/* The same for whole words. */
bool prompt_has_any_word(const char *prompt, const char *const *words);

/* Whether `word` follows a verb such as "put" in a sentence that has no negation or condition.
 * In doubt it says no. */
bool prompt_asks_for(const char *prompt, const char *word);

/* The name of the tag that it seems to want around an answer, or NULL. The caller frees it. */
char *prompt_find_answer_tag(const char *prompt);

/* Finds the texts of options labelled A, B and so on, and returns their number: 0, or at least 2.
 */
size_t prompt_find_options(const char *prompt, struct span options[MAX_OPTIONS]);
