/* A history that an environment wrote, which knows a reply only in OpenAI's plain form. */
#pragma once

#include "base/chat.h"

/* Makes each reply that it repeats from `completion` as request_add would write it. */
void history_restore(json_t *history, const struct transcript *completion);
