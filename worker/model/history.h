/* A history that an environment wrote, which knows a reply only in OpenAI's plain form. */
#pragma once

#include "base/chat.h"

/* Gives each reply that it repeats from `completion` the server's own key for the reasoning, and
 * the fields that the server must get back. */
void history_restore(json_t *history, const struct transcript *completion);
