/* Makes a later turn's prompt from the ids that the model has read and sampled, and those of the
 * messages that have come since.
 *
 * Those are found by having the server tokenize a stub of a conversation, first without them and
 * then with them. The stub is short, and holds nothing that a template may render in two ways.
 * If the template does not fit, the turn is sent as text. */
#pragma once

#include "worker/model/turn_state.h"

struct bridge_ends {
    struct span earlier;         /* The last prompt and reply, which ends with its end token. */
    size_t prompt_count;         /* Of those ids. */
    const struct message *reply; /* That reply. */
};

/* Whether such sampling lets a prompt be sent as ids, and ends a reply only with an end token. */
bool bridge_allows(const json_t *sampling);

/* May set the turn's errand. `ends` is borrowed until the turn is reset. `news` is a list of
 * messages.
 */
void bridge_start_take(struct turn *t, struct bridge_ends ends, json_t *news);

void bridge_free(struct bridge *b);
