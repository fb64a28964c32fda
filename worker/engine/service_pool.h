/* A scorer, a classifier, an MCP server or a host's process, as a pool of one. */
#pragma once

#include "envs/remote/exchange.h"
#include "worker/engine/pool.h"

/* `service` is borrowed. */
struct pool *service_pool_new(const struct service *service, const struct pool_options *options);
void service_pool_free(struct pool *pool);
const struct service *service_pool_service(const struct pool *pool);

/* The fault in a reply, or FAULT_NONE if it is for the environment to read. */
enum fault service_pool_judge(struct pool *pool, const char *const *headers,
                              const struct http_reply *reply, struct error *why);

/* A service with no probe of its own is probed with a sample: the last request offered, until one
 * has been answered and kept. */
void service_pool_offer_sample(struct pool *pool, struct span body);
void service_pool_keep_sample(struct pool *pool);
