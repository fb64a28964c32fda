/* Answers written as \boxed{...}. Use it through parser.h. */
#pragma once

#include "base/buf.h"

/* The content of the last box. Returns false, and leaves `content` alone, if there is no box or
 * the last one is not closed. */
bool boxed_find(struct span text, struct span *content);

/* Reduces `\text{Lima}` to `Lima`, if the macro spans all of the trimmed `text`. */
struct span boxed_unwrap_text(struct span text);

/* Reduces `\text{D}`, `(D)` and `D: friction` to `D`. */
struct span boxed_normalise(struct span content);

/* Reduces `(D)` and `D.` to `D`, but keeps `J. K. Rowling`, which is not `J. R. R. Tolkien`. */
struct span boxed_bare_label(struct span text);
