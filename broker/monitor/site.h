/* The status page's paths: its files, and the JSON behind it.
 *
 * Text from models and data needs the token in ROLLQ_HTTP_TOKEN if there is one. If there is none,
 * that text is served on loopback only. */
#pragma once

#include "base/net/exporter.h"
#include "broker/monitor/broker_state.h"
#include "broker/monitor/follower.h"

struct site;

struct site *site_new(struct redis *redis, struct follower *follower, bool local);

/* Free the Redis client first. May run the loop. */
void site_free(struct site *site);

/* Whether text is served to nobody. */
bool site_is_closed(const struct site *site);

/* Returns whether the path is one of the page's. */
bool site_serve(struct site *site, struct httpd_request *request, const struct broker_state *state);
