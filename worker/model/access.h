/* What a process needs in order to reach inference servers: a key, memory and open files. */
#pragma once

#include "base/net/http.h"

/* The headers `extra`, which ends with NULL or is NULL, and then the Authorization header for the
 * key in the environment variable `key_variable`, if it is set and `extra` has no such header.
 * Free with access_free_headers. */
char **access_headers(const char *key_variable, const char *const *extra, struct error *err);
void access_free_headers(char **headers);

/* Adds what to do about a reply whose fault is FAULT_DENIED. */
void access_add_remedy(struct error *why, const struct http_reply *reply, const char *key_variable);

/* How many rollouts this process's memory and open files allow. */
size_t access_capacity(void);

/* Raises the limit on open files. Returns `wanted`, or with a warning as many rollouts as the
 * limit allows. */
size_t access_fit_concurrency(size_t wanted);
