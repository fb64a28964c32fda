/* Requests that environments ask for, with a limit on how many go to one URL at once. */
#pragma once

#include "base/net/http.h"

struct remotes;
struct remote_call;

struct remotes *remotes_new(struct http_client *http);

/* Every call must have ended or been cancelled. */
void remotes_free(struct remotes *remotes);

/* `request` is borrowed until the reply. Its deadline starts when it is sent. A `max_concurrent`
 * of 0 means no limit. */
struct remote_call *remote_send(struct remotes *remotes, const struct http_request *request,
                                unsigned max_concurrent, http_done_fn on_done, void *arg);
void remote_cancel(struct remote_call *call);
