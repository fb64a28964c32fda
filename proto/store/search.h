/* Finding a run's groups by what they are like. */
#pragma once

#include "proto/store/streams.h"

/* A text that is NULL or empty asks for nothing. A group fits if any rollout does. */
struct group_search {
    enum group_stream stream;
    const char *before; /* An ID. */
    const char *env, *step, *lowest_reward, *highest_reward, *stop;
};

/* Looks at a few groups, newest first. The callback gets {before, groups}, with `before` null after
 * the last; or NULL if Redis gave no answer, or refused the search. */
void store_search_groups(struct redis *redis, const char *run, const struct group_search *search,
                         void (*on_found)(void *arg, const json_t *found), void *arg);
