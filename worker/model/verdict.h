/* What an HTTP reply means for the request that got it. */
#pragma once

#include "base/net/http.h"

enum verdict {
    VERDICT_OK,
    VERDICT_TRANSIENT,     /* Worth another try. */
    VERDICT_OVERFLOW,      /* The conversation does not fit the model's context. */
    VERDICT_REJECTED,      /* This request will never do, though others may. */
    VERDICT_UNKNOWN_MODEL, /* Or a wrong path. */
    VERDICT_DENIED,        /* No request will do: a wrong key, no credit, a bad certificate. */
};

/* Unless the verdict is VERDICT_OK, `why` gets the status and the server's own words, with
 * the values of the request's `headers`, which may be NULL, blanked out. */
enum verdict verdict_of(const struct http_reply *reply, const char *const *headers,
                        struct error *why);

/* What the Retry-After header asks for, up to two minutes. `reply` may be NULL. */
uint64_t verdict_retry_after_ms(const struct http_reply *reply);

/* The pause before try number `failures` + 1: doubling, jittered by `random`, and at least the
 * above. */
uint64_t verdict_backoff_ms(unsigned failures, uint64_t random, const struct http_reply *reply);
