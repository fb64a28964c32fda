/* Finds the replica whose context is shorter than its peers', from what they list and from the
 * replies that they have given. A server may also have a limit of its own on a reply's length.
 * While such a replica is tried again, its short replies pass, which shortens the mean a little. */
#pragma once

#include "worker/engine/pool.h"

void context_note_answer(struct upstream *u, struct extent extent);
void context_note_cut(struct upstream *u, struct extent cut);

/* Whether a peer, even one that is away, lists a longer context. */
bool context_is_shorter(const struct upstream *u);

/* Sets `u` aside if a peer is known to go further than `cut`. Returns whether that is so. */
bool context_rules_out(struct upstream *u, struct extent cut);

/* Whether a peer in use might go further, for all that is known. */
bool context_needs_witness(const struct upstream *u, struct extent cut);

/* Whether a peer is known to go further than `u`, whose refusal has named the length `stated`. */
bool context_is_outgrown(const struct upstream *u, uint64_t stated);
