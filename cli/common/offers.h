/* What shell completion is told.
 *
 * `rollq __complete WORD...` takes the usual way to a command, but its menu or its table of flags
 * then says what the last word could become, and nothing runs. Each offer is a line: the word, a
 * tab and a description. The lines ":files" and ":folders" ask the shell to add those. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define OFFERS_COMMAND "__complete"

/* Turns that mode on. `typed` is the last word, and must outlive it. */
void offers_begin(const char *typed);
bool offers_are_wanted(void);

/* Prints nothing unless it continues what was typed. */
void offer_word(const char *dashes, const char *word, const char *description);

/* Offers what fits a value that --help calls `name`: ENV, one of a|b, or for a name with FILE,
 * PATH, FOLDER or DIR in it, those. The value begins `start` bytes into what was typed. */
void offer_value(const char *name, size_t start);
