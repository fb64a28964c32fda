/* Where Redis is, and how to log in.
 *
 *   redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]
 *   redis://[[USER]:PASSWORD@]HOST[:PORT],HOST[:PORT]...      some nodes of a cluster
 *   redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT],HOST[:PORT].../MASTER[/DB]
 *
 * `rediss` in place of `redis` means TLS, and `?ssl_ca_certs=FILE` names its authority.
 * REDIS_USERNAME, REDIS_PASSWORD and REDIS_CA_FILE fill in what the URL leaves out. */
#pragma once

#include "base/error.h"

enum { REDIS_MAX_HOSTS = 16 };

struct redis_url {
    char *shown; /* Without credentials: safe to log and to send to workers. */
    char *addresses[REDIS_MAX_HOSTS];
    size_t address_count;
    char *master; /* Set when `addresses` are sentinels. */
    char *user, *password, *ca_file;
    unsigned database;
    bool tls;
};

/* The error never quotes `text`. On failure `url` is left empty. */
bool redis_url_parse(struct redis_url *url, const char *text, struct error *err);
bool redis_url_check(const char *text, struct error *err);
void redis_url_free(struct redis_url *url);
