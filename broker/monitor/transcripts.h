/* Answers requests for one group's transcripts, as JSON without the token arrays, and cut if it
 * is long. Reading a large group is slow, so it happens off the loop. */
#pragma once

#include "base/net/httpd.h"
#include "base/net/redis.h"

struct transcripts;

struct transcripts *transcripts_new(struct redis *redis, const char *run);

/* Free the Redis client first. Answers what is pending, and runs the loop until it has. */
void transcripts_free(struct transcripts *t);

/* `path` is "groups/STEP-INDEX" or "evals/MS-SEQ", as in history_groups. */
void transcripts_serve(struct transcripts *t, struct httpd_request *request, const char *path);
