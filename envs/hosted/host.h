/* The processes that run one piece of Python code. docs/host-protocol.md gives what they are told.
 *
 * There is one at first, and more while all are overloaded. When one dies, nobody knows which of
 * the calls under way killed it. So their work is done again in a process that takes one call at a
 * time, and only what kills that one twice is blamed. */
#pragma once

#include "base/json.h"
#include "envs/remote/exchange.h"

struct host;
struct host_process;

/* `request` holds the parameters of `initialize`, such as `code`. `max_calls` is for one process
 * at once, or 0 for any number. Starts nothing. */
struct host *host_new_take(const char *name, unsigned max_calls, json_t *request);
void host_free(struct host *host);

/* Starts a process, and returns what it says of the code, or NULL. Blocks. Later processes must
 * find the same `fingerprint`. The result is borrowed. */
json_t *host_load(struct host *host, struct error *err);

/* The same on a worker, without blocking. `on_loaded` is called later, unless the host is freed. */
void host_warm(struct host *host, env_ready_fn on_loaded, void *arg);

/* Returns the result, or NULL. Blocks. */
json_t *host_call_take(struct host *host, const char *method, json_t *params, struct error *err);

/* Keeps a piece of work, such as a group, on one process. Starts as {0}. */
struct host_ticket {
    struct host_process *process;
    unsigned deaths; /* Of processes, during its calls. */
    unsigned alibis; /* Deaths that do not count, as the call had not been read. */
};

enum env_status host_ask_take(struct host *host, struct host_ticket *ticket, const char *method,
                              json_t *params, struct env_exchange *exchange);

/* Reads the reply to that. ENV_DONE sets `*result` to a new value. After ENV_LOST, the work should
 * start again with the same ticket. */
enum env_status host_read(struct host_ticket *ticket, const struct env_exchange *exchange,
                          json_t **result, struct error *err);

/* A process is kept while it holds anything, and new work goes to the one that holds least. */
void host_hold(struct host_process *process);

/* Returns whether it is still running. */
bool host_release(struct host_process *process);
