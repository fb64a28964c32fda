/* MCP servers that are child processes.
 *
 * A process is one session. The shared one is started again when it dies. A rollout's own starts at
 * its first call, once fewer than `max_concurrent` are ahead of it in line, and ends when it is
 * released. */
#pragma once

#include "base/list.h"
#include "envs/services/mcp_command.h"
#include "envs/services/service.h"

struct mcp_process;

/* Starts as {0}. */
struct mcp_stdio {
    struct service service; /* Its process is the shared one, which also answers probes. */
    struct mcp_command command;
    char *place, *name;
    json_t *greeting;
    struct list processes; /* The rollouts', oldest first. */
    size_t max_processes;
    struct timer *sweep;
    struct service_warming warming;
};

/* Reads `command` and the limits of a service. */
void mcp_stdio_open(struct mcp_stdio *server, struct fields *f, bool keeps_state);
void mcp_stdio_free(struct mcp_stdio *server);

/* As in code_hooks.h. */
bool mcp_stdio_find(struct mcp_stdio *server, const char *const *allowed, struct error *err);
void mcp_stdio_warm(struct mcp_stdio *server, env_ready_fn on_ready, void *arg);

/* A rollout's own process, which has not started. */
struct mcp_process *mcp_stdio_join_line(struct mcp_stdio *server);

/* As mcp_http_request. */
enum env_status mcp_stdio_request(struct mcp_stdio *server, struct mcp_process *own,
                                  const char *method, json_t *params, struct env_exchange *exchange,
                                  json_t **response, struct error *err);

/* Does not wait for it to exit. No request may be under way. Accepts NULL. */
void mcp_stdio_release(struct mcp_process *process);
