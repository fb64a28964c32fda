/* The settings that a user's services share, and what is said when one does not answer. */
#pragma once

#include "base/fields.h"
#include "envs/remote/exchange.h"

/* Reads the keys that all services share, and this process's value of the key's variable. */
struct service service_open(struct fields *f, const char *kind);

/* The same for one without an address or a key. */
struct service service_open_limits(struct fields *f, const char *kind);
void service_free(struct service *s);

/* Removes those keys from `table`: they say how a service is reached, and shape no data. That the
 * service at a new `url` gives the same answers cannot be checked. */
void service_forget_reach(json_t *table);

/* Fails if the service takes a key and this process has none. */
bool service_check_key(const struct service *s, struct error *err);

/* For text that came from the service, which may quote its key. */
void service_blank_key(const struct service *s, struct buf *text);

/* Sets `err` to "the KIND at URL PROBLEM", followed by what it replied, and returns false. */
bool service_refuse(const struct service *s, const struct http_reply *reply, const char *problem,
                    struct error *err);

/* Whether the status is 2xx; if not, `err` says what happened instead. */
bool service_succeeded(const struct service *s, const struct http_reply *reply, struct error *err);

/* Makes the request that an environment has asked for, with one try. Blocks, so it is for commands.
 */
void service_send_and_wait(const struct http_request *request, http_done_fn on_done, void *arg);

/* The caller owns it, and keeps it until `on_ready` is called or the process is freed. */
struct service_warming {
    const char *name; /* For the message. */
    env_ready_fn on_ready;
    void *arg;
};

/* Starts the service's process, without blocking. */
void service_warm(const struct service *s, struct service_warming *warming);
