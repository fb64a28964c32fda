/* What can go wrong with a request, and whose fault each kind is. */
#pragma once

#include "base/net/http.h"

enum fault {
    FAULT_NONE,
    FAULT_UNREACHABLE,
    FAULT_TIMEOUT,
    FAULT_UNAVAILABLE, /* It says so itself, or a gateway does, or it aborts a reply. */
    FAULT_THROTTLED,
    FAULT_ERROR,     /* A 500, a reset, or a reply that is garbled. */
    FAULT_NOT_FOUND, /* The model, or the path. */
    FAULT_DENIED,    /* A wrong key, no credit, a bad certificate. */
    FAULT_NO_TOKENS,
    FAULT_BAD_TOKENS,
    FAULT_OLD_WEIGHTS, /* Or any others than the trainer's. */
    FAULT_REJECTED,
    FAULT_OVERFLOW,       /* The conversation does not fit the context. */
    FAULT_CUT,            /* The reply ended for its length, short of the request's limit. */
    FAULT_LIMIT_TOO_HIGH, /* The request's token limit is above the context. */
    FAULT_MALFORMED_CALL, /* The server could not parse the model's tool call. */
    FAULT_FLAGGED,        /* By moderation. */
    FAULT_OUTDATED,       /* The request would be written otherwise now. */
    FAULT_SILENT,         /* These two are found by watching, not in a reply. */
    FAULT_SLOW,
    FAULT_CROWDED,           /* The prompt and the token limit do not fit the context together. */
    FAULT_REASONING_REFUSED, /* In the history. */
    FAULT_NO_ADAPTERS,
    FAULT_KINDS,
};

enum blame {
    BLAME_NOBODY,   /* The request is made again, for up to an outage's length. */
    BLAME_UPSTREAM, /* It is retried, and is at fault only if a probe finds the upstream well. */
    BLAME_DISPUTED, /* The upstream's if a peer can do it, and otherwise the request's. */
    BLAME_REQUEST,
};

struct fault_kind {
    const char *name; /* In metrics and `status --json`. */
    enum blame blame;
    unsigned failures; /* So many in a row get the upstream probed; 0 for never. */
    unsigned probes;   /* So many that fail this way get it set aside. */
    bool needs_action; /* It ends the run if every upstream has it, unless it is known to pass. */
    bool strands_work; /* Requests under way there will not end soon. */
    bool shows_late;   /* Only at the end of a generation. */
};

extern const struct fault_kind FAULTS[FAULT_KINDS];

/* The first rule that fits a reply gives its fault. A list ends with a row of zeros. */
struct fault_rule {
    long lowest_status, highest_status;
    const char *phrases[2]; /* Each must be in the body, in any letter case. */
    enum fault fault;
};

/* FAULT_NONE if no rule fits. */
enum fault fault_by_rules(const struct fault_rule *rules, long status, const char *body);

/* The status of the error that a successful reply holds in place of an answer, or 0. */
long fault_hidden_status(struct span body);

/* By the rules that hold for any HTTP server. Unless that gives FAULT_NONE, `why` gets the status
 * and the server's own words, with the values of the request's `headers`, which may be NULL,
 * blanked out. */
enum fault fault_of_http(const struct http_reply *reply, const char *const *headers,
                         struct error *why);
