/* What a strict style reward lets the classifier see. The model gives nearly 1 to any text that
 * repeats the words of its label, and cannot tell a list of words from a sentence. */
#pragma once

#include "base/buf.h"

/* Appends `text` without those words. Returns false if it does not read as English sentences. */
bool prose_without_giveaways(struct span text, struct buf *out);
