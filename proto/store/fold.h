/* For this folder alone: sums a page of the `figures` stream, as series.h describes. */
#pragma once

#include "proto/store/ledger.h"

enum { FOLD_PAGE = 2048 };

/* What an earlier generation left after `restart_step` is void. */
struct fold_history {
    int64_t generation, restart_step;
};

/* Adds the arguments of broker.lua's `fold` that follow its step. */
void fold_page(struct resp_command *command, const redisReply *page, struct fold_history history);
